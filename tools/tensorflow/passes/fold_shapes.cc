#include <algorithm>

#include "tools/tensorflow/passes/passes.h"

namespace placelab {

// Grappler infers shapes by itself. It trusts a function's arguments to have theirs, but takes a
// session's feeds for anything. XLA knows every shape, and mark_folded() sees to that.
void fold_shapes(Placement& placement, const StepRequest& step) {
  FlatGraph& flat = placement.graph;
  std::vector<NodeId> readers;
  for (NodeId id = 0; id < flat.size(); ++id) {
    const FlatNode& node = flat.nodes[id];
    if (node.op.is(Trait::folds_from_shape, Trait::fills) && !node.compiled &&
        !node.outputs.empty())
      readers.push_back(id);
  }
  if (readers.empty()) return;
  GivenShapes feeds;
  for (const PlanRequest::Feed& feed : step.request.feeds) {
    if (placement.entry == kNoNode) feeds[feed.tensor] = Shape::unknown();
  }
  infer_shapes(flat, feeds, {.declared = false});
  const auto is_known = [&](Endpoint tensor) { return flat.type(tensor).bytes().has_value(); };
  for (const NodeId id : readers) {
    FlatNode& node = flat.nodes[id];
    if (node.op.is(Trait::fills) ? is_known({id, 0}) && node.inputs.size() == 1
                                 : std::all_of(node.inputs.begin(), node.inputs.end(), is_known))
      node.fate = Fate::folded;
  }
}

}  // namespace placelab
