// Internal.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "core/cost/simulator.h"

namespace placelab {

struct SearchOptions {
  /// A schedule to beat, and to stay close to where a change gains nothing. It must be valid.
  std::optional<Schedule> baseline;
  /// About how many tasks and edges to simulate in all. Not a time, so that results repeat.
  std::int64_t effort = 100'000'000;
  /// If set, it is told now and then what share of the work is done. It may throw, to stop.
  std::function<void(double)> progress;
};

/// If it does not fit, nothing that was tried does.
struct Found : Score {
  Schedule schedule;
};

/// The fastest schedule that it finds within memory. Deterministic. It is never slower than the
/// baseline or than all on one processor, where those fit.
/// Every group must have a task, and a processor that it may use.
Found search(const TaskGraph& graph, const SearchOptions& options = {});

}  // namespace placelab
