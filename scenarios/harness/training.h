// A hundred steps of training, checked as they go, in this process or in several.
#pragma once

#include "scenarios/harness/network.h"
#include "scenarios/harness/result_file.h"

namespace placelab::scenarios {

inline constexpr int kTrainingSteps = 100;

/// Gives "replicas", "first_loss", "last_loss", "copies_agree" after every step, the final
/// "weights", and their "error" against float64.
Json train(Strategy& strategy, int seed = 0);

/// Whether this build has the `worker` program, which needs MPI.
bool has_mpi();
/// Runs `worker ARGUMENTS` in this many processes, and returns what the chief printed.
/// Throws if the job fails.
Json run_workers(int count, const std::vector<std::string>& arguments);

}  // namespace placelab::scenarios
