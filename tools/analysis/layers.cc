#include "tools/analysis/layers.h"

#include <unordered_map>
#include <unordered_set>

#include "core/ops/work.h"
#include "tools/analysis/wording.h"

namespace placelab {
namespace {

// The scope of the forward op, with a "/" at its end; or nothing.
std::string_view scope_of(std::string_view name) {
  while (name.starts_with("gradient_tape/") || name.starts_with("gradients/") ||
         (name.starts_with("gradients_") && name.find('/') != std::string_view::npos))
    name.remove_prefix(name.find('/') + 1);
  return name.substr(0, name.rfind('/') + 1);
}

// Calls `visit` with each scope that `scope` is in, the outermost first, while that returns true.
template <class Visit>
void descend(std::string_view scope, const Visit& visit) {
  constexpr int kMaxDepth = 16;
  size_t end = scope.find('/');
  for (int depth = 0; depth < kMaxDepth && end != std::string_view::npos; ++depth) {
    if (!visit(scope.substr(0, end))) return;
    end = scope.find('/', end + 1);
  }
}

// A scope holds layers, and is not one, if it has a large part of the ops and few of its own.
std::unordered_set<std::string_view> find_containers(const FlatGraph& graph) {
  struct Count {
    size_t all = 0;
    size_t own = 0;
  };
  std::unordered_map<std::string_view, Count> counts;
  size_t total = 0;
  for (const FlatNode& node : graph.nodes) {
    if (node.generated || node.source.node == kNoNode || !does_work(node)) continue;
    const std::string_view scope = scope_of(graph.written(node.source).name);
    total += scope.empty() ? 0 : 1;
    descend(scope, [&](std::string_view outer) {
      Count& count = counts[outer];
      ++count.all;
      count.own += outer.size() + 1 == scope.size() ? 1 : 0;
      return true;
    });
  }
  std::unordered_set<std::string_view> containers;
  for (const auto& [scope, count] : counts) {
    const size_t slash = scope.rfind('/');
    const bool large = slash == std::string_view::npos
                           ? 5 * count.all >= total
                           : 5 * count.all >= 4 * counts.at(scope.substr(0, slash)).all;
    if (large && 5 * count.own < count.all && !scope.ends_with("while")) containers.insert(scope);
  }
  return containers;
}

}  // namespace

bool does_work(const Node& node) {
  return !node.inputs.empty() && !is_view(node) && !node.op.is(Trait::reads_variable);
}

bool is_step_work(const Node& node) {
  return does_work(node) &&
         !node.op.is(Trait::reads_iterator, Trait::input_pipeline, Trait::makes_dataset);
}

Layers::Layers(const FlatGraph& graph, const std::vector<LiveFacts::Scope>& scopes)
    : graph_(graph), nodes_(graph.size()) {
  std::unordered_map<std::string_view, Layer> live;
  for (const auto& [name, layer, line] : scopes) live[name] = {layer, line, true};
  const auto containers = find_containers(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Source source = graph.nodes[id].source;
    if (source.node == kNoNode) continue;
    const std::string_view name = graph.written(source).name;
    Layer& layer = nodes_[id];
    bool in_containers = true;
    descend(scope_of(name), [&](std::string_view scope) {
      if (in_containers && !layer.is_keras) layer.name = scope;
      in_containers = in_containers && containers.contains(scope);
      if (const auto found = live.find(scope); found != live.end()) layer = found->second;
      return true;
    });
    if (const auto variable = live.find(name); variable != live.end()) layer = variable->second;
    if (source.site == 0 || layer.is_keras) continue;
    const Layer& caller = nodes_[graph.flat(graph.sites[source.site].owner)];
    if (caller.is_keras || layer.name.empty()) layer = caller;
  }
}

std::vector<std::string> Layers::names(const std::vector<NodeId>& nodes) const {
  std::vector<std::string> all;
  std::unordered_set<std::string_view> seen{""};
  for (const NodeId id : nodes) {
    if (seen.insert(of(id).name).second) all.emplace_back(of(id).name);
  }
  return all;
}

std::string Layers::subject(const std::vector<NodeId>& nodes) const {
  std::vector<std::string> all = names(nodes);
  const bool is_keras =
      std::any_of(nodes.begin(), nodes.end(), [&](NodeId id) { return of(id).is_keras; });
  const std::string_view noun = all.empty() ? "op" : is_keras ? "layer" : "scope";
  if (all.empty()) {
    for (const NodeId id : nodes) all.push_back(graph_.nodes[id].name);
  }
  return fmt::format("the {}{} {}", noun, all.size() > 1 ? "s" : "", listed(all));
}

std::string Layers::clause(const std::vector<NodeId>& nodes, std::string_view verb) const {
  const size_t layers = names(nodes).size();
  return fmt::format("{} {}{}", subject(nodes), verb,
                     (layers == 0 ? nodes.size() : layers) == 1 ? "s" : "");
}

}  // namespace placelab
