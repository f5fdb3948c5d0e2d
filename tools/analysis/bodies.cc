// The functions that the placer does not open, or that may not be the ones to run.

#include "tools/analysis/analyses.h"
#include "tools/analysis/wording.h"

namespace placelab {
namespace {

std::int64_t size_of(const Function& function) {
  return function.body.size() - std::ssize(function.arguments) - std::ssize(function.results);
}

std::optional<Body> describe(const PlacedModel& model, NodeId id, std::int64_t enclosed) {
  const FlatNode& node = model.node(id);
  const std::vector<FunctionRef> functions = node.attrs.functions();
  if (functions.empty()) return std::nullopt;
  const std::string device = model.placement.target.brief(model.placement.nodes[id].device);
  std::int64_t size = 0;
  std::vector<std::string_view> names;
  for (const FunctionRef& function : functions) {
    size += size_of(*function);
    names.push_back(function->name);
  }
  if (node.is_compiled())
    return Body{id, "cluster", enclosed,
                fmt::format("is one XLA cluster of {}, on {}", counted(enclosed, "op"), device)};
  if (const std::string& api = functions[0]->implements; !api.empty()) {
    const bool recurrent = api.starts_with("lstm") || api.starts_with("gru");
    return Body{
        id, "swappable", size,
        fmt::format("calls '{}', whose nodes are shown under its name. TensorFlow may swap in {}",
                    names[0],
                    recurrent ? "cuDNN on a GPU" : fmt::format("another version of '{}'", api))};
  }
  if (enclosed > 0)
    return Body{id, "enclosed", enclosed,
                fmt::format("runs its {} on {}", counted(enclosed, "op"), device)};
  if (node.is_call()) return std::nullopt;
  const std::string what = fmt::format("runs {}, of {}", some_names(names), counted(size, "op"));
  if (node.op.is(Trait::input_pipeline) && node.attrs.get_or("use_default_device", true))
    return Body{id, "dataset", size, what + ", on the host"};
  return Body{id, "other", size, what + ", which TensorFlow places only then"};
}

}  // namespace

void find_bodies(Report& report) {
  const PlacedModel& model = *report.model;
  const FlatGraph& graph = model.placement.graph;
  std::vector<std::int64_t> enclosed(graph.size());
  for (const FlatNode& node : graph.nodes) {
    if (node.within != kNoNode && !node.generated) ++enclosed[node.within];
  }
  const std::vector<bool> in_step = model.marks(model.step_nodes);
  const bool iterates =
      std::any_of(model.step_nodes.begin(), model.step_nodes.end(),
                  [&](NodeId id) { return graph.nodes[id].op.is(Trait::reads_iterator); });
  for (NodeId id = 0; id < graph.size(); ++id) {
    std::optional<Body> body =
        graph.nodes[id].within == kNoNode ? describe(model, id, enclosed[id]) : std::nullopt;
    if (!body) continue;
    // A pipeline is set up apart from the steps that it feeds.
    body->in_step = in_step[id] || graph.nodes[id].generated ||
                    (body->kind == "dataset" && iterates && graph.nodes[id].source.site == 0);
    report.bodies.push_back(std::move(*body));
  }
}

}  // namespace placelab
