// What the scaling sweeps run, in one process or in each of several.
#pragma once

#include "scenarios/harness/network.h"

namespace placelab::bench {

/// A million weights, which is 4 MiB of gradients.
scenarios::Network sweep_network(std::int64_t batch);

/// Each runs its work once and checks the answer, and returns it for timing. `strategy` must
/// outlive the result.
std::function<void()> checked_all_reduce(Strategy& strategy, std::int64_t bytes);
std::function<void()> checked_step(Strategy& strategy, std::int64_t batch);

}  // namespace placelab::bench
