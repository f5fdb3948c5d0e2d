// Internal. Quick schedules for the search to start from.
#pragma once

#include "core/cost/task_graph.h"

namespace placelab {

/// HEFT (Topcuoglu, Hariri and Wu, 2002): tasks with the longest way to go come first, and each
/// takes the gap in which it ends soonest. A group's first task picks a processor with room for the
/// group's resident bytes. It takes links as unshared, and is for graphs without a fixed order.
Schedule heft(const TaskGraph& graph);

/// Cuts the listed order into one stretch for each processor that has its own memory, where that is
/// cheapest if nothing overlaps and each stretch's resident bytes must fit. This is the shape that
/// a model too large for one device wants, and single moves are slow to find it.
Schedule pipeline(const TaskGraph& graph);

/// Everything on `processor`, but for the groups that may not go there. In the listed order.
Schedule all_on(const TaskGraph& graph, int processor);

}  // namespace placelab
