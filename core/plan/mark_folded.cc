#include "core/plan/passes.h"

#include "core/graph/consumers.h"

namespace placelab {
namespace {

// TensorFlow declines a result of this size or more, unless the inputs are at least as large.
constexpr std::int64_t kLargeResultBytes = 100 << 10;

bool would_fold(const Placement& placement, const FlatNode& node,
                const std::vector<bool>& constant) {
  if (node.stateful || node.inputs.empty() || node.outputs.size() != 1) return false;
  if (node.generated && !node.is_identity()) return false;
  if (node.op.is(Trait::has_default, Trait::enter, Trait::next_iteration) ||
      !node.attrs.functions().empty())
    return false;
  std::int64_t input_bytes = 0;
  for (const Endpoint input : node.inputs) {
    const TensorType& type = placement.graph.type(input);
    const bool static_shape = node.op.is(Trait::folds_from_shape) && type.bytes();
    if (!constant[input.node] && !static_shape) return false;
    input_bytes += std::min(type.bytes().value_or(0), INT64_MAX - input_bytes);
  }
  const std::int64_t bytes = node.outputs[0].bytes().value_or(0);
  return (bytes < kLargeResultBytes || bytes <= input_bytes) &&
         placement.target.catalog().find(node, placement.target.devices()[0].type) != nullptr;
}

}  // namespace

void mark_folded(Placement& placement, const StepRequest& /*step*/) {
  std::vector<FlatNode>& nodes = placement.graph.nodes;
  const Consumers consumers(placement.graph, 0);
  std::vector<bool> constant(nodes.size());
  std::vector<NodeId> pending;
  for (NodeId id = 0; id < placement.graph.size(); ++id) pending.push_back(id);
  // Inlining puts some producers after their consumers, so one pass would not do.
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (constant[id]) continue;
    constant[id] = nodes[id].op.is(Trait::constant) || would_fold(placement, nodes[id], constant);
    if (!constant[id]) continue;
    if (!nodes[id].op.is(Trait::constant) && !nodes[id].generated) nodes[id].fate = Fate::folded;
    pending.insert(pending.end(), consumers.of(id).begin(), consumers.of(id).end());
  }
}

}  // namespace placelab
