#include "tools/analysis/placed_model.h"

#include "core/ops/inference.h"
#include "core/plan/folding.h"

namespace placelab {
namespace {

void collect(const Block& block, Analysis& analysis) {
  for (const Step& step : block.steps) {
    if (step.kind == Step::Kind::copy) {
      analysis.copies.push_back(&step);
    } else if (!analysis.node(step.node).generated) {
      analysis.step_nodes.push_back(step.node);
    }
    for (const Block& inner : step.blocks) collect(inner, analysis);
  }
}

}  // namespace

Analysis::Analysis(const ModelFile& file, const ModelOptions& options, const Target& target,
                   const Edits& edits)
    : options(options),
      path(file.path()),
      kind(options.entry.empty() ? file.kind() : "function"),
      imported(file.import(target.catalog(), {edits})),
      step(choose_step(file, imported.graph, options)),
      placement(place(imported.graph, target, place_options())) {
  if (!placed()) return;
  // TensorFlow folds without knowing the shapes that will be fed.
  infer_shapes(imported.graph, placement.graph);
  folded = folded_nodes(placement);
  if (!step.shapes.empty()) infer_shapes(imported.graph, placement.graph, step.shapes);

  plan = make_plan(imported.graph, placement, step.request);
  for (const auto& feed : step.request.feeds) {
    const NodeId id = placement.graph.flat({0, feed.tensor.node});
    if (node(id).op == "Placeholder" && !node(id).generated) step_nodes.push_back(id);
  }
  collect(plan.main, *this);
}

NodeKey Analysis::key(Source source) const {
  return key_of(imported.graph, placement.graph, source);
}

NodeKey key_of(const Graph& graph, const FlatGraph& flat, Source source) {
  const FunctionRef& function = flat.sites[source.site].function;
  return {function ? function->name : "", (function ? function->body : graph)[source.node].name};
}

}  // namespace placelab
