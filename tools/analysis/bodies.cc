// The functions that the placer does not open, or that may not be the ones to run.
#include <nlohmann/json.hpp>

#include "tools/analysis/report.h"
#include "tools/analysis/wording.h"

namespace placelab {
namespace {

struct Body {
  NodeId node;
  std::string_view kind;
  std::int64_t size;
  std::string text;
};

std::int64_t size_of(const Function& function) {
  return function.body.size() - std::ssize(function.arguments) - std::ssize(function.results);
}

std::optional<Body> describe(const Analysis& analysis, NodeId id, std::int64_t enclosed) {
  const FlatNode& node = analysis.node(id);
  const std::vector<FunctionRef> functions = node.attrs.functions();
  if (functions.empty()) return std::nullopt;
  const std::string device = analysis.placement.target.brief(analysis.placement.nodes[id].device);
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
  if (node.op.view().find("Dataset") != std::string_view::npos || node.op == "OneShotIterator")
    return Body{id, "dataset", size, what + ", on the host"};
  return Body{id, "other", size, what + ", which TensorFlow places only then"};
}

}  // namespace

void add_bodies(Report& report) {
  const Analysis& analysis = *report.analysis;
  const FlatGraph& graph = analysis.placement.graph;
  std::vector<std::int64_t> enclosed(graph.size());
  for (const FlatNode& node : graph.nodes) {
    if (node.within != kNoNode && !node.generated) ++enclosed[node.within];
  }
  const std::vector<bool> in_step = analysis.marks(analysis.step_nodes);
  const bool iterates = std::any_of(
      analysis.step_nodes.begin(), analysis.step_nodes.end(),
      [&](NodeId id) { return graph.nodes[id].op.view().starts_with("IteratorGetNext"); });
  std::vector<Body> bodies;
  Section section{"Inside calls"};
  for (NodeId id = 0; id < graph.size(); ++id) {
    std::optional<Body> body =
        graph.nodes[id].within == kNoNode ? describe(analysis, id, enclosed[id]) : std::nullopt;
    if (!body) continue;
    // A pipeline is set up apart from the steps that it feeds.
    if (in_step[id] || graph.nodes[id].generated ||
        (body->kind == "dataset" && iterates && graph.nodes[id].source.site == 0))
      section.lines.push_back(fmt::format("'{}' {}.", graph.nodes[id].name, body->text));
    bodies.push_back(std::move(*body));
  }
  report.add(std::move(section));
  report.details.emplace_back([&analysis, bodies = std::move(bodies)](Json& out) {
    out["bodies"] = Json::array();
    for (const Body& body : bodies)
      out["bodies"].push_back({{"node", analysis.node(body.node).name},
                               {"kind", body.kind},
                               {"ops", body.size},
                               {"text", "It " + body.text + "."}});
  });
}

}  // namespace placelab
