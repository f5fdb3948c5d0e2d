// Internal. Turns a task for each op into the kernels that TensorFlow starts. Each step is in the
// file of its name. None adds, removes or moves a task: one that is fused away has no work left.
#pragma once

#include "core/cost/card.h"
#include "core/cost/step_tasks.h"

namespace placelab {

/// By flat node: the product, convolution or batch normalisation whose kernel does its work too, or
/// kNoNode. That is the remapper's doing, which needs `grappler`, or in a cluster XLA's.
std::vector<NodeId> remap(const Placement& placement, const Plan& plan, bool grappler);

/// Applies what remap() found, and XLA's fusion. It does not depend on the card.
void fuse_tasks(StepTasks& step, const Placement& placement, const std::vector<NodeId>& remapped);

/// By task: the bytes that are transposed before or after it, between channels last and first.
std::vector<double> transposes(const StepTasks& step, const Placement& placement, const Card& card);

/// Gives the tasks their times on the card, and the graph its machine. Returns the part of each
/// task's time on a GPU that is transposing. It can be called again, with another card.
std::vector<double> time_tasks(StepTasks& step, const Placement& placement, const Card& card,
                               bool grappler);

/// Whether XLA compiles the node, which may be kNoNode.
inline bool is_in_cluster(const Placement& placement, NodeId id) {
  return id != kNoNode && placement.graph.nodes[id].compiled &&
         placement.graph.nodes[id].within != kNoNode;
}

/// Whether a GPU does the node's work, as it is placed.
inline bool is_on_gpu(const Placement& placement, NodeId id) {
  return id != kNoNode && !placement.target.is_cpu(placement.nodes[id].device) &&
         !placement.works_on_host(id, placement.nodes[id].device);
}

}  // namespace placelab
