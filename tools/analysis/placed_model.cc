#include "tools/analysis/placed_model.h"

#include <unordered_set>

#include "tools/tensorflow/cost/kernels.h"
#include "tools/tensorflow/passes/passes.h"

namespace placelab {
namespace {

void collect(const Block& block, PlacedModel& model) {
  for (const Step& step : block.steps) {
    if (step.kind == Step::Kind::copy) {
      model.copies.push_back(&step);
    } else if (!model.node(step.node).generated) {
      model.step_nodes.push_back(step.node);
    }
    for (const Block& inner : step.blocks) collect(inner, model);
  }
}

}  // namespace

PlacedModel::PlacedModel(const ModelFile& file, const ModelOptions& options, const Target& target,
                         const Edits& edits)
    : options(options),
      path(options.live.path.empty() ? file.path() : options.live.path),
      kind(options.live.is_dataset() ? "dataset"
           : options.entry.empty()   ? file.kind()
                                     : "function"),
      imported(file.import(catalog_of(target), {.edits = edits, .xla = options.xla})),
      step(choose_step(file, imported.graph, options)),
      placement(place(imported.graph, target, place_options())) {
  if (!placed()) return;
  run_passes(tensorflow_passes(options.grappler), placement, step);
  plan = make_plan(placement, step.request);
  for (const auto& feed : step.request.feeds) {
    const NodeId id = placement.graph.flat({0, feed.tensor.node});
    if (node(id).op.is(Trait::placeholder) && !node(id).generated) step_nodes.push_back(id);
  }
  collect(plan.main, *this);
  remapped = remap(placement, plan, options.grappler);
}

std::int64_t PlacedModel::gpus_needed() const {
  std::unordered_set<Symbol, Symbol::Hash> requests;
  // A function's requests are softened, so the file does not need what they name.
  for (const NodeId id : placement.graph.sites[0].nodes)
    requests.insert(placement.graph.nodes[id].device);
  for (const Problem& problem : placement.problems) {
    const DeviceName request = DeviceName::request(placement.graph.nodes[problem.node].device);
    if (!placement.target.matching(request.task_only()).empty())
      requests.insert(placement.graph.nodes[problem.node].device);
  }
  std::int64_t needed = 0;
  for (const Symbol text : requests) {
    const DeviceName request = DeviceName::request(text);
    const DeviceName gpu{.type = Symbol("GPU"), .id = request.id};
    if (request.type == "GPU" && placement.target.matching(gpu).empty())
      needed = std::max({needed, std::int64_t{request.id} + 1, std::int64_t{1}});
  }
  return needed;
}

bool PlacedModel::soft_would_place() const {
  return !placed() && !options.soft &&
         place(imported.graph, placement.target, {.soft = true, .entry = place_options().entry})
             .problems.empty();
}

bool PlacedModel::has_open_batch() const {
  return options.batch && options.inputs.empty() &&
         std::ranges::any_of(step.shapes, [&](const auto& given) {
           return given.second != imported.graph.type(given.first).shape;
         });
}

std::optional<std::int64_t> PlacedModel::batch() const {
  if (has_open_batch()) return options.batch;
  std::set<std::int64_t> sizes;
  for (const SlotId feed : plan.main.arguments) {
    if (const Shape& shape = plan.slots[feed].type.shape; shape.rank() > 0) sizes.insert(shape[0]);
  }
  return sizes.size() == 1 && *sizes.begin() > 0 ? std::optional(*sizes.begin()) : std::nullopt;
}

const Layers& PlacedModel::layers() const {
  std::call_once(has_layers_, [&] { layers_.emplace(placement.graph, options.live.scopes); });
  return *layers_;
}

NodeKey key_of(const FlatGraph& flat, Source source) {
  const FunctionRef& function = flat.sites[source.site].function;
  return {function ? function->name : "", flat.written(source).name};
}

}  // namespace placelab
