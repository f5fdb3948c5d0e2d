#include <latch>

#include "core/distribute/buckets.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/gpu/gpu_device.h"
#include "kernels/gpu/virtual/virtual_driver.h"
#include "kernels/registry.h"
#include "tests/testing.h"

namespace placelab {
namespace {

using Doubles = std::vector<double>;

Devices cpus(int count) { return local_devices({.cpus = count, .cuda_gpus = 0}); }

std::vector<Doubles> values(Strategy& strategy, const PerReplica& each) {
  std::vector<Doubles> all;
  for (const EagerTensor& value : each) all.push_back(strategy.fetch(value).to_doubles());
  return all;
}
Doubles value(Strategy& strategy, const EagerTensor& tensor) {
  return strategy.fetch(tensor).to_doubles();
}
EagerTensor rank_plus_one(Replica& r) { return r.scalar(static_cast<float>(r.id() + 1)); }

EagerVariable mirrored(Strategy& strategy, Aggregation how = Aggregation::none,
                       Synchronization when = Synchronization::on_write) {
  const Scope scope = strategy.scope(how, when);
  return strategy.variable(strategy.scalar(6.F), "v");
}

Devices faulty_gpus(const std::shared_ptr<Faults>& faults) {
  std::vector<std::shared_ptr<Device>> all = {make_cpu_device(0)};
  for (int id = 0; id < 3; ++id)
    all.push_back(make_gpu_device(id, make_virtual_driver(1 << 20, faults), {}));
  return {all, runtime_kernels()};
}

TEST(Strategy, ChoosesAndChecksItsDevices) {
  EXPECT_EQ(Strategy(local_devices({.cpus = 3, .virtual_gpus = 2})).replicas(), 2);
  EXPECT_EQ(Strategy(cpus(3)).replicas(), 3);
  EXPECT_ERROR(Strategy(cpus(2), {{"CPU:1", "cpu:1"}}), "listed twice");
  EXPECT_ERROR(Strategy(cpus(2), {{"GPU:0"}}), "cannot be on GPU:0");
}

TEST(Strategy, MirrorsOnlyInsideItsScope) {
  Strategy strategy(virtual_gpus(2), {{"GPU:1", "CPU:0", "GPU:0"}});
  std::vector<std::string> homes;
  for (const EagerTensor& copy : strategy.copies(mirrored(strategy)))
    homes.push_back(brief(copy.backing_device()));
  EXPECT_THAT(homes, ElementsAre("GPU:1", "CPU:0", "GPU:0"));
  EXPECT_ERROR(strategy.copies(strategy.variable(strategy.scalar(1.F))),
               "not made in this strategy's scope");
  EXPECT_THAT(values(strategy, strategy.run([](Replica& r) {
                return r.all_reduce(ReduceOp::mean, {rank_plus_one(r)})[0];
              })),
              ::testing::Each(ElementsAre(2)));
}

TEST(Strategy, ReplicasRunAtOnce) {
  Strategy strategy(cpus(4));
  std::latch all_inside(4);  // Replicas that took turns would never get past it.
  const PerReplica ids = strategy.run([&](Replica& r) {
    all_inside.arrive_and_wait();
    return r.scalar(r.id());
  });
  EXPECT_THAT(value(strategy, strategy.reduce(ReduceOp::sum, ids)), ElementsAre(6));
}

TEST(Strategy, CutsABatchAsTensorFlowDoesAndWeighsItsParts) {
  Strategy strategy(virtual_gpus(3));
  const auto cut = [&](const std::vector<float>& rows) {
    return strategy.distribute(Tensor::of({std::ssize(rows), 1}, rows));
  };
  EXPECT_EQ(values(strategy, cut({1, 2, 3, 4, 5, 6, 7})),
            (std::vector<Doubles>{{1, 2, 3}, {4, 5, 6}, {7}}));
  EXPECT_EQ(values(strategy, cut({1, 2, 3, 4})), (std::vector<Doubles>{{1, 2}, {3, 4}, {}}));
  EXPECT_EQ(values(strategy, cut({})), std::vector<Doubles>(3));
  EXPECT_THAT(value(strategy, strategy.reduce(ReduceOp::mean, cut({1, 2, 3, 4, 5, 6, 7}), 0)),
              ElementsAre(4));
  EXPECT_THAT(value(strategy, strategy.reduce(ReduceOp::mean, cut({1, 2, 3, 4}), -2)),
              ElementsAre(2.5));
  EXPECT_THAT(value(strategy, strategy.reduce(ReduceOp::sum, cut({1, 2, 3, 4}), 0)),
              ElementsAre(10));
  EXPECT_THAT(value(strategy, strategy.reduce(ReduceOp::mean, cut({1, 2, 3, 4, 5, 6}))),
              ElementsAre(3, 4));
  EXPECT_EQ(brief(strategy.reduce(ReduceOp::sum, cut({1, 2, 3})).device()), "CPU:0");
  EXPECT_EQ(
      brief(strategy.on("GPU:2", [&] { return strategy.reduce(ReduceOp::sum, cut({1, 2, 3})); })
                .device()),
      "GPU:2");
  EXPECT_ERROR(strategy.reduce(ReduceOp::sum, cut({1, 2, 3, 4})),
               "replica 0 reduces .float32.2,1.., and replica 2");
  EXPECT_ERROR(strategy.reduce(ReduceOp::mean, strategy.distribute(Tensor::of({1, 2, 3}))),
               "needs floats");
  EXPECT_ERROR(strategy.reduce(ReduceOp::sum, {}), "each of 3 replicas");
  EXPECT_ERROR(strategy.distribute(Tensor::scalar(1)), "first axis");
}

TEST(Strategy, AggregatesAWrite) {
  Strategy strategy(virtual_gpus(3));
  const auto after_adding = [&](Aggregation how) {
    const EagerVariable v = mirrored(strategy, how);
    strategy.run([&](Replica& r) { return r.assign_add(v, rank_plus_one(r)); });
    strategy.assign_sub(v, strategy.scalar(6.F));
    return values(strategy, strategy.copies(v));
  };
  EXPECT_EQ(after_adding(Aggregation::sum), std::vector<Doubles>(3, {6}));
  EXPECT_EQ(after_adding(Aggregation::mean), std::vector<Doubles>(3, {2}));
  EXPECT_EQ(after_adding(Aggregation::only_first_replica), std::vector<Doubles>(3, {1}));
  EXPECT_EQ(after_adding(Aggregation::none), (std::vector<Doubles>{{1}, {2}, {3}}));
}

TEST(Strategy, AggregatesARead) {
  Strategy strategy(cpus(3));
  const EagerVariable total = mirrored(strategy, Aggregation::sum, Synchronization::on_read);
  strategy.assign(total, strategy.scalar(3.F));
  strategy.run([&](Replica& r) { return r.assign_add(total, rank_plus_one(r)); });
  EXPECT_EQ(values(strategy, strategy.copies(total)), (std::vector<Doubles>{{2}, {3}, {4}}));
  EXPECT_THAT(value(strategy, strategy.read(total)), ElementsAre(9));
  EXPECT_ERROR(strategy.assign_add(total, strategy.scalar(1.F)), "only inside run");
  EXPECT_ERROR(strategy.read(mirrored(strategy, Aggregation::none, Synchronization::on_read)),
               "needs an aggregation");
}

TEST(Strategy, AFaultGivesOneErrorOnAllAndChangesNothing) {
  Strategy strategy(local_devices({.virtual_gpus = 3, .gpu_bytes = 1 << 20}));
  const EagerVariable v = mirrored(strategy, Aggregation::sum);
  const auto outcome = [&](const std::function<void(Replica&)>& fault) {
    std::vector<std::string> seen(3);
    std::string error = error_of([&] {
      strategy.run([&](Replica& r) {
        r.assign_add(v, rank_plus_one(r));
        if (r.id() == 1) {
          fault(r);
        } else {
          seen[r.id()] = error_of([&] { r.all_reduce(ReduceOp::sum, {r.scalar(1.F)}); });
        }
        return EagerTensor();
      });
    });
    EXPECT_TRUE(seen[0] == error && seen[2] == error) << error;
    EXPECT_EQ(values(strategy, strategy.copies(v)), std::vector<Doubles>(3, {6}));
    return error;
  };
  EXPECT_EQ(outcome([](Replica&) { throw std::runtime_error("mine"); }),
            "Aborted: replica 1 failed: mine");
  EXPECT_THAT(outcome([](Replica& r) { r.fill(r.indices({1 << 20}), r.scalar(0.F)); }),
              HasSubstr("ResourceExhausted: replica 1 failed"));
  EXPECT_THAT(outcome([](Replica& r) { r.all_reduce(ReduceOp::sum, {r.constant({1.F, 2.F})}); }),
              HasSubstr("replica 1 reduces (float32[2])"));
  EXPECT_THAT(outcome([](Replica& r) { r.all_reduce(ReduceOp::mean, {r.scalar(1.F)}); }),
              HasSubstr("replica 1 takes the mean"));
  EXPECT_THAT(outcome([&](Replica& r) { r.assign_add(v, r.scalar(1.F)); }),
              HasSubstr("on variable 0"));
  EXPECT_THAT(outcome([&](Replica& r) { r.identity(v.handle); }),
              HasSubstr("cannot take a mirrored"));
  EXPECT_THAT(outcome([](Replica&) {}), HasSubstr("replica 1 is done"));
  EXPECT_THAT(outcome([&](Replica&) { strategy.scalar(1.F); }),
              HasSubstr("cannot be used inside run"));
  strategy.run([&](Replica& r) { return r.assign_add(v, rank_plus_one(r)); });
  EXPECT_THAT(value(strategy, strategy.read(v)), ElementsAre(12));
}

TEST(Strategy, AnyCallToAGpuMayFailWithCopiesOrAClique) {
  for (const bool clique : {false, true}) {
    int all_reduce_failures = 0;
    for (std::int64_t call = 0;; ++call) {
      const auto faults = std::make_shared<Faults>();
      faults->stand_in_for_nccl = clique;
      Strategy strategy(faulty_gpus(faults));
      const EagerVariable v = mirrored(strategy, Aggregation::mean);
      const auto step = [&] {
        strategy.run([&](Replica& r) { return r.assign_add(v, r.neg(rank_plus_one(r))); });
      };
      faults->fail_at = faults->calls + call;
      const std::string error = error_of(step);
      faults->fail_at = -1;
      all_reduce_failures += error.find("an all-reduce failed") != std::string::npos ? 1 : 0;
      if (error != "no error") {
        ASSERT_EQ(values(strategy, strategy.copies(v)), std::vector<Doubles>(3, {6})) << error;
        step();
      }
      ASSERT_EQ(values(strategy, strategy.copies(v)), std::vector<Doubles>(3, {4})) << error;
      if (error == "no error") break;
    }
    EXPECT_EQ(all_reduce_failures, clique ? 1 : 0);
  }
}

class GpuStrategy : public OnDriver {};
RUN_ON(GpuStrategy, "virtual", "cuda");

TEST_P(GpuStrategy, SumsEveryTypeInOneCall) {
  const std::optional<Devices> two = devices(2);
  if (!two) return;
  Strategy strategy(*two);
  for (const std::vector<DType>& types :
       {std::vector{DType::float16, DType::float32, DType::float64, DType::int64},
        {DType::int32, DType::float32}}) {
    strategy.run([&](Replica& r) {
      std::vector<EagerTensor> parts = {r.constant(Tensor::filled(types[0], {0}, 0))};
      for (const DType dtype : types)
        parts.push_back(r.neg(r.constant(Tensor::filled(dtype, {1001}, r.id() + 1))));
      for (const EagerTensor& sum : r.all_reduce(ReduceOp::sum, parts))
        EXPECT_THAT(r.fetch(sum).to_doubles(), ::testing::Each(-3));
      return EagerTensor();
    });
  }
}

TEST_P(GpuStrategy, CardsUseNcclAndVirtualGpusCopies) {
  const std::optional<Devices> two = devices(2);
  if (!two) return;
  const std::array members = {&(*two)[1], &(*two)[2]};
  const bool direct = members[0]->join(members) != nullptr;
  if (GetParam() == "cuda" && !direct) GTEST_SKIP() << "there is no NCCL, so the cards used copies";
  EXPECT_EQ(direct, GetParam() == "cuda");
}

// One worker, which notes the sizes of its transfers.
struct CountingWorkers final : Workers {
  int rank() const override { return 0; }
  int size() const override { return 1; }
  std::vector<std::string> compare(const std::string& /*intent*/) override { return {}; }
  void broadcast(Tensor& /*tensor*/) override {}
  void all_reduce(const Tensor& part, Tensor& sum) override {
    sizes.push_back(part.size());
    std::memmove(sum.data(), part.data(), part.bytes());
  }

  std::vector<std::int64_t> sizes;
};

TEST(Buckets, SmallTensorsOfATypeTravelTogether) {
  const std::vector tensors = {
      Tensor::filled(DType::float32, {3}, 1), Tensor::filled(DType::float32, {1 << 16}, 2),
      Tensor::filled(DType::int32, {5}, 3), Tensor::filled(DType::float16, {2, 2}, 4)};
  CountingWorkers workers;
  const std::vector<Tensor> sums = Buckets(tensors).all_reduce(workers);
  EXPECT_THAT(workers.sizes, ElementsAre(7, 1 << 16, 5));
  for (size_t i = 0; i < tensors.size(); ++i) {
    EXPECT_EQ(sums[i].type(), tensors[i].type());
    EXPECT_EQ(sums[i].to_doubles(), tensors[i].to_doubles());
  }
}

}  // namespace
}  // namespace placelab
