#include "tools/tensorflow/passes/passes.h"

namespace placelab {

void splice_calls(Placement& placement, const StepRequest& /*step*/) {
  for (const NodeId id : placement.graph.sites[0].nodes) {
    FlatNode& node = placement.graph.nodes[id];
    if (!node.is_call() || node.compiled || id == placement.entry) continue;
    const FunctionRef callee = node.bodies()[0];
    node.spliced = !callee->noinline && callee->implements.empty();
  }
}

}  // namespace placelab
