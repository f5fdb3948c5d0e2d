// Internal. Which tasks must share a device, and which devices those may be.
#pragma once

#include "core/cost/simulator.h"
#include "core/cost/step_tasks.h"

namespace placelab {

/// Starts from the placer's groups. `placement` must outlive it.
class TaskGroups {
 public:
  explicit TaskGroups(const Placement& placement);

  const Placement& placement() const { return placement_; }
  /// Unites two nodes' groups, unless TensorFlow has them on different devices.
  void move_together(NodeId a, NodeId b);
  /// Fills in the step's groups, and its schedule as placed.
  void number_groups(StepTasks& step);

 private:
  NodeId root(NodeId node);

  const Placement& placement_;
  std::vector<NodeId> parents_;
};

/// Keeps each group to the devices that have its kernels, and unless `override` that it asked for.
void limit_groups(StepTasks& step, const Placement& placement, bool override);

/// With every task on the host, whatever was asked for. Empty if one has no kernel there.
std::optional<Score> score_on_cpu(const StepTasks& step, const Placement& placement);

}  // namespace placelab
