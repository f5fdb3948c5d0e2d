// Internal. The difference between two schedules, as a few changes that a person could make.
#pragma once

#include "core/cost/task_graph.h"

namespace placelab {

/// Groups that touch one another, and go to one processor.
struct Change {
  std::vector<int> groups;
  int processor = 0;
  /// What the step would lose if this change alone were taken back. Unknown for the smallest of
  /// very many, which are not tried.
  bool priced = false;
  double gain_us = 0;
  double gain_bytes = 0;
};

/// The greatest gain first. Those that gain next to nothing are taken back from `schedule`.
/// `effort` is as for the search.
std::vector<Change> changes_that_matter(const TaskGraph& graph, const Schedule& baseline,
                                        Schedule& schedule, std::int64_t effort);

}  // namespace placelab
