#include "mpi/mpi_workers.h"

#include <csignal>

#include "tests/testing.h"

namespace placelab {
namespace {

// Every worker runs every test. The last one is the one that goes wrong.
const Workers& workers() { return *mpi_workers(); }
bool is_last() { return workers().rank() == workers().size() - 1; }
Strategy two_gpus_each() {
  return Strategy(local_devices({.virtual_gpus = 2, .gpu_bytes = 4 << 20}),
                  {.workers = mpi_workers()});
}

TEST(MpiWorkers, StartFromTheChiefsValue) {
  Strategy strategy = two_gpus_each();
  const Scope scope = strategy.scope(Aggregation::only_first_replica);
  const EagerVariable v = strategy.variable(strategy.scalar(7. + workers().rank()));
  const EagerVariable flag = strategy.variable(strategy.scalar(false));
  for (const EagerTensor& copy : strategy.copies(v))
    EXPECT_THAT(strategy.fetch(copy).to_doubles(), ElementsAre(7));
  strategy.run([&](Replica& r) { return r.assign(flag, r.scalar(r.id() == 0)); });
  for (const EagerTensor& copy : strategy.copies(flag))
    EXPECT_THAT(strategy.fetch(copy).to_doubles(), ElementsAre(1));
}

TEST(MpiWorkers, SumTensorsOfEverySizeAndType) {
  Strategy strategy = two_gpus_each();
  const int count = strategy.replicas();
  EXPECT_EQ(count, 2 * workers().size());
  strategy.run([&](Replica& r) {
    std::vector<EagerTensor> parts;
    for (const DType dtype :
         {DType::float16, DType::float32, DType::float64, DType::int32, DType::int64}) {
      for (const int size : {0, 3, dtype == DType::float32 ? 70'001 : 5})
        parts.push_back(r.constant(Tensor::filled(dtype, {size}, r.id() + 1)));
    }
    const std::vector<EagerTensor> sums = r.all_reduce(ReduceOp::sum, parts);
    for (size_t i = 0; i < parts.size(); ++i) {
      EXPECT_EQ(sums[i].type(), parts[i].type());
      EXPECT_THAT(r.fetch(sums[i]).to_doubles(), ::testing::Each(count * (count + 1) / 2));
    }
    return EagerTensor();
  });
}

TEST(MpiWorkers, WeighUnevenAndEmptyParts) {
  Strategy strategy = two_gpus_each();
  const PerReplica parts = strategy.distribute(Tensor::of({1.F, 2.F, 3.F, 4.F, 10.F}));
  EXPECT_THAT(strategy.fetch(strategy.reduce(ReduceOp::mean, parts, 0)).to_doubles(),
              ElementsAre(4));
}

TEST(MpiWorkers, AllHearOfAFaultAndKeepTheirValues) {
  Strategy strategy = two_gpus_each();
  const Scope scope = strategy.scope(Aggregation::sum);
  const EagerVariable v = strategy.variable(strategy.scalar(0.F));
  const auto step = [&](const std::function<EagerTensor(Replica&)>& on_last) {
    strategy.run([&](Replica& r) {
      r.assign_add(v, r.scalar(1.F));
      return r.all_reduce(ReduceOp::sum, {is_last() ? on_last(r) : r.scalar(1.F)})[0];
    });
  };
  const std::string last = std::to_string(strategy.replicas() - 2);
  EXPECT_ERROR(step([](Replica&) -> EagerTensor { throw std::runtime_error("mine"); }),
               "Aborted: .*replica " + last + " failed: mine");
  EXPECT_ERROR(step([](Replica& r) { return r.fill(r.indices({1 << 22}), r.scalar(0.F)); }),
               "ResourceExhausted: .*replica " + last);
  if (workers().size() > 1) {
    EXPECT_ERROR(step([](Replica& r) { return r.constant({1.F, 2.F}); }),
                 "out of step: .*float32...*float32.2.");
    EXPECT_ERROR(strategy.variable(is_last() ? strategy.scalar(1.F) : strategy.scalar(1.)),
                 "out of step");
    EXPECT_ERROR(Strategy(virtual_gpus(is_last() ? 1 : 2), {.workers = mpi_workers()}),
                 "starts a strategy with 1 replicas");
  }
  EXPECT_ERROR(Strategy(virtual_gpus(is_last() ? 1 : 2), {{"GPU:1"}, mpi_workers()}),
               "cannot be on GPU:1");
  EXPECT_THAT(strategy.fetch(strategy.read(v)).to_doubles(), ElementsAre(0));
  step([](Replica& r) { return r.scalar(1.F); });
  EXPECT_THAT(strategy.fetch(strategy.read(v)).to_doubles(), ElementsAre(strategy.replicas()));
}

// Each of these needs a job of its own.

TEST(Ending, AWorkerExits) {
  Strategy strategy = two_gpus_each();
  if (is_last()) return;
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_ERROR(
        strategy.run([](Replica& r) { return r.all_reduce(ReduceOp::sum, {r.scalar(1.F)})[0]; }),
        "Aborted: worker . has exited");
  }
}

// ctest checks that the job ends, with a status other than 0.
TEST(Ending, AWorkerIsKilled) {
  two_gpus_each().run([](Replica& r) {
    if (is_last()) {
      std::fputs("dying\n", stderr);
      std::raise(SIGKILL);
    }
    return r.all_reduce(ReduceOp::sum, {r.scalar(1.F)})[0];
  });
}

}  // namespace
}  // namespace placelab
