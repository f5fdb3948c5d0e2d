#include "bench/sweeps/strategy_workloads.h"

namespace placelab::bench {

scenarios::Network sweep_network(std::int64_t batch) { return {batch, 512, 1024, 512, 1e-3F}; }

std::function<void()> checked_all_reduce(Strategy& strategy, std::int64_t bytes) {
  const PerReplica parts = strategy.run([&](Replica& replica) {
    return replica.constant(Tensor::filled(DType::float32, {bytes / 4}, 1 + replica.id()));
  });
  auto all_reduce = [&strategy, parts] {
    return strategy.run([&](Replica& replica) {
      return replica.all_reduce(ReduceOp::sum, {replica.own(parts)})[0];
    });
  };
  const auto expected = static_cast<float>(strategy.replicas() * (strategy.replicas() + 1)) / 2;
  for (const EagerTensor& result : all_reduce()) {
    const Tensor sum = strategy.fetch(result);
    const std::span values = sum.values<float>();
    if (std::count(values.begin(), values.end(), expected) != bytes / 4) {
      throw Error(ErrorCode::internal, "an all-reduce did not give {} throughout", expected);
    }
  }
  return all_reduce;
}

// The weights are checked against float64 in the scenarios, on a network small enough for that.
std::function<void()> checked_step(Strategy& strategy, std::int64_t batch) {
  const auto trainer = std::make_shared<scenarios::Trainer>(strategy, sweep_network(batch));
  const double before = trainer->step();
  if (!(trainer->step() < before) || !trainer->copies_agree()) {
    throw Error(ErrorCode::internal, "a step did not lower the loss, or left the copies unequal");
  }
  return [trainer] { trainer->step(); };
}

}  // namespace placelab::bench
