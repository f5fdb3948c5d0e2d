// Internal. Turns a plan into a task graph.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/cost/card.h"
#include "core/cost/estimate.h"
#include "core/cost/task_graph.h"
#include "core/ops/work.h"
#include "core/plan/plan.h"

namespace placelab {

struct StepTasks;
class TaskGroups;

/// What a plan leaves open.
struct Assumptions {
  int loop_trips = kDefaultLoopTrips;
  std::function<std::int64_t(NodeId)> trips_of;  ///< If set, it answers instead, by flat node.
  bool fuse = false;                             ///< As SessionOptions::fuse.
  std::optional<size_t> branch;  ///< Which one runs. By default all are priced, in turn.
  /// By handle: what each variable holds at the start, where that is not its declared shape.
  std::map<NodeId, Shape> variable_shapes;
  double (*footprint)(double bytes) = nullptr;  ///< If the allocator is not ours.
  /// If set, it may change the tasks and unite groups, before those are numbered.
  void (*amend)(StepTasks&, TaskGroups&) = nullptr;
};

/// Processors are numbered as the target's devices. Every group may go anywhere, for now.
struct StepTasks {
  TaskGraph graph;
  Schedule placed;                 ///< As the plan has it.
  std::vector<NodeId> task_nodes;  ///< The flat node behind each task; kNoNode for the fetches, and
                                   ///< for reading a predicate.
  std::vector<int> node_groups;    ///< By flat node; -1 if no task shares its device.
  std::vector<OpCost> task_costs;  ///< With no `kind` for a task that is no kernel.
  std::vector<Endpoint> value_tensors;  ///< In the flat graph. A variable has its handle's name.
  int unknown_shapes = 0;               ///< The tensors with a dimension that was taken as 1.
  bool has_branches = false;
  std::set<NodeId> cut_loops;  ///< They are priced from their first trip, for lack of room.
};

/// Shapes are those that passes have left in `placement`.
/// A long loop is unrolled to four trips, of which one stands for the rest. Copies are left for the
/// simulator to find, for whichever schedule it gets. Throws as make_machine() does.
StepTasks step_tasks(const Placement& placement, const Plan& plan, const Card& card,
                     const Assumptions& assumptions);

}  // namespace placelab
