#pragma once

#include "placelab.h"

namespace placelab::scenarios {

struct FaultTally {
  int injected = 0;
  int shuffled = 0;
  std::vector<std::string> failures;
};

/// Runs a step on virtual GPUs of its own, failing each allocation, copy and launch in turn, up to
/// `limit` of them; and then with its streams in random orders.
void try_faults(const Outputs& fetches, const Feeds& feeds, int limit, FaultTally& tally);

}  // namespace placelab::scenarios
