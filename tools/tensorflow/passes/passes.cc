#include "tools/tensorflow/passes/passes.h"

#include "tools/tensorflow/loop_trips.h"

namespace placelab {
namespace {

void infer_step_shapes(Placement& placement, const StepRequest& step) {
  infer_shapes(placement.graph, step.shapes, {count_loop});
}

// A cluster is compiled whole, so it keeps what was done inside it.
void undo_grappler(Placement& placement, const StepRequest& /*step*/) {
  for (FlatNode& node : placement.graph.nodes) {
    node.spliced = false;
    if (!node.compiled || node.within == kNoNode) node.fate = Fate::runs;
  }
}

constexpr auto kPasses =
    std::to_array<Pass>({splice_calls, fold_shapes, infer_step_shapes, mark_folded,
                         merge_equal_nodes, prune, undo_grappler});

}  // namespace

std::span<const Pass> tensorflow_passes(bool grappler) {
  return std::span(kPasses).first(kPasses.size() - (grappler ? 1 : 0));
}

}  // namespace placelab
