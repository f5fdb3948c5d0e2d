// The classic rival of the cost policy's search. Unlike that, it may reorder tasks.
#pragma once

#include "core/cost/task_graph.h"

namespace placelab::bench {

struct ListSchedule : Schedule {
  std::vector<int> order;  ///< Every task, producers first.
};

/// HEFT (Topcuoglu, Hariri and Wu, 2002): tasks with the longest way to go come first, and each
/// takes the gap in which it ends soonest. A group's first task picks a processor with room for the
/// group's resident bytes. It takes links as unshared.
ListSchedule heft(const TaskGraph& graph);

/// The same graph, with its tasks listed in that order.
TaskGraph in_order(const TaskGraph& graph, const std::vector<int>& order);

}  // namespace placelab::bench
