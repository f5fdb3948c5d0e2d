#include "tools/analysis/default_fetches.h"

namespace placelab {
namespace {

bool keeps_house(const Graph& graph, const Node& node) {
  if (node.name.find("/Initializer/") != std::string::npos) return true;
  if (node.is_call()) {
    const std::string& name = node.bodies()[0]->name;
    return name.find("__traced_save") != std::string::npos ||
           name.find("__traced_restore") != std::string::npos;
  }
  const bool assigns = node.op.is(Trait::assigns) && !node.inputs.empty();
  return assigns ? node.name == graph[node.inputs[0].node].name + "/Assign"
                 : node.op.is(Trait::housekeeping);
}

// TensorFlow adds a read to every variable, used or not.
bool is_idle(const Graph& graph, const Node& node) {
  if (node.inputs.empty())
    return node.control_inputs.empty() && (!node.stateful || node.is_variable());
  const Node& source = graph[node.inputs[0].node];
  const bool reads = node.op.is(Trait::reads_variable) || node.is_identity();
  return reads && (node.name.find("/Read/") != std::string::npos ||
                   (source.is_variable() && node.name == source.name + "/read"));
}

}  // namespace

Endpoint fetch_of(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const bool data = !node.outputs.empty() && node.outputs[0].dtype != DType::resource &&
                    node.outputs[0].dtype != DType::variant;
  return {id, data && !node.op.is(Trait::writes_variable) ? 0 : Endpoint::kControl};
}

std::vector<Endpoint> default_fetches(const Graph& graph) {
  std::vector<bool> house(graph.size());
  std::vector<bool> used(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    bool follows = keeps_house(graph, graph[id]);
    const auto follow = [&](NodeId input) {
      used[input] = true;
      follows = follows || house[input];
    };
    for (const Endpoint input : graph[id].inputs) follow(input.node);
    for (const NodeId input : graph[id].control_inputs) follow(input);
    house[id] = follows;
  }
  // A graph may have nothing else.
  std::vector<Endpoint> fetches;
  for (const bool all : {false, true}) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (!used[id] && (all || (!house[id] && !is_idle(graph, graph[id]))))
        fetches.push_back(fetch_of(graph, id));
    }
    if (!fetches.empty()) break;
  }
  return fetches;
}

}  // namespace placelab
