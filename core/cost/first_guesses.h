// Internal. Quick schedules for the search to start from.
#pragma once

#include "core/cost/task_graph.h"

namespace placelab {

/// Cuts the listed order into one stretch for each processor that has its own memory, where that is
/// cheapest if nothing overlaps and each stretch's resident bytes must fit. This is the shape that
/// a model too large for one device wants, and single moves are slow to find it.
Schedule pipeline(const TaskGraph& graph);

/// Everything on `processor`, but for the groups that may not go there.
Schedule all_on(const TaskGraph& graph, int processor);

}  // namespace placelab
