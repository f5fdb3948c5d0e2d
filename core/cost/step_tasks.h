// Internal. Turns a plan into a task graph.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/cost/estimate.h"
#include "core/cost/profile.h"
#include "core/cost/task_graph.h"
#include "core/ops/work.h"
#include "core/plan/plan.h"

namespace placelab {

/// What a plan leaves open.
struct Assumptions {
  /// In the order of the feeds. If empty, the graph's own shapes are used.
  std::vector<Shape> feed_shapes;
  int loop_trips = kDefaultLoopTrips;
  bool counted_trips = true;  ///< Whether a loop's own count, where it is known, comes before that.
  bool fewest_trips = false;  ///< Whether a loop whose count is not certain makes just one trip.
  bool fuse = false;          ///< As SessionOptions::fuse.
  std::optional<size_t> branch;  ///< Which one runs. By default all are priced, in turn.
  /// By handle: what each variable holds at the start, where that is not its declared shape.
  std::map<NodeId, Shape> variable_shapes;
  /// For a file: the nodes that one `device` field governs are a group, the variables that the
  /// step does not use are in memory too, and the kernels and the allocator are TensorFlow's.
  bool as_written = false;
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
  bool has_given_trips = false;
  std::set<std::int64_t> counted_trips;
  // Flat nodes.
  std::set<NodeId> uncounted_loops;  ///< They make `loop_trips`.
  std::set<NodeId> early_loops;      ///< They make all their trips here, and may stop sooner.
  std::set<NodeId> cut_loops;        ///< They are priced from their first trip, for lack of room.
};

/// A long loop is unrolled to four trips, of which one stands for the rest. Copies are left for the
/// simulator to find, for whichever schedule it gets. Throws as make_machine() does.
StepTasks step_tasks(const Placement& placement, const Plan& plan, const Profile& profile,
                     const Assumptions& assumptions);

}  // namespace placelab
