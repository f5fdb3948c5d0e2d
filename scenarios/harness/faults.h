#pragma once

#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

struct FaultTally {
  int steps = 0;
  int injected = 0;
  int shuffled = 0;
  std::vector<std::string> failures;
};

/// Repeats each step of a scenario on virtual GPUs: failing each allocation, copy and launch in
/// turn, up to `limit` of them, and then with the streams in random orders. The scenario's own
/// checks do not count, since its code runs more often than it expects. Throws Skip as it does.
FaultTally try_faults(const Registration& entry, std::int64_t limit);

}  // namespace placelab::scenarios
