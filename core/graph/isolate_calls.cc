// A call that returns a resource constrains its neighbours and not itself. TensorFlow gives each of
// its edges an Identity to bear that.
#include <set>
#include <unordered_set>

#include "core/graph/make_node.h"

namespace placelab {

bool returns_resource(const Node& node) {
  return node.is_call() &&
         std::any_of(node.outputs.begin(), node.outputs.end(),
                     [](const TensorType& type) { return type.dtype == DType::resource; });
}

void FlatGraph::isolate_calls(NodeId begin, EdgeOrder& edges) {
  std::map<NodeId, EdgeOrder> readers;  // By call.
  for (NodeId id = begin; id < size(); ++id) {
    if (returns_resource(nodes[id])) readers[id];
  }
  if (readers.empty()) return;
  const auto producer = [&](Endpoint edge) -> Endpoint& {
    return nodes[edge.node].inputs[edge.port];
  };
  std::erase_if(edges, [&](Endpoint edge) {
    const auto call = readers.find(producer(edge).node);
    if (call != readers.end()) call->second.push_back(edge);
    return call != readers.end();
  });

  std::unordered_set<std::string> names;
  for (const FlatNode& node : std::span(nodes).subspan(begin)) names.insert(node.name);
  const auto add_identity = [&](const std::string& wanted, Endpoint value) {
    std::string name = wanted;
    for (int i = 0; !names.insert(name).second; ++i) name = fmt::format("{}_{}", wanted, i);
    nodes.push_back(make_plumbing(*this, name, "Identity", {value}));
    const auto call = readers.find(value.node);
    (call != readers.end() ? call->second : edges).push_back({size() - 1, 0});
    return Endpoint{size() - 1, 0};
  };
  const auto isolate = [&](Endpoint edge) {
    const Endpoint value = producer(edge);
    const Endpoint identity =
        add_identity(nodes[value.node].name + "_" + nodes[edge.node].name, value);
    producer(edge) = identity;
    nodes[edge.node].control_first = !nodes[edge.node].control_inputs.empty();
  };

  for (auto& [call, own] : readers) {
    for (int port = 0; port < std::ssize(nodes[call].inputs); ++port) isolate({call, port});
    std::set<int> used;
    for (const Endpoint edge : EdgeOrder(own)) {
      if (producer(edge).node != call) continue;  // An earlier call has isolated it.
      used.insert(producer(edge).port);
      isolate(edge);
      edges.push_back(edge);
    }
    for (int port = 0; port < std::ssize(nodes[call].outputs); ++port) {
      if (!used.contains(port)) add_identity(std::string(nodes[call].name), {call, port});
    }
  }
}

}  // namespace placelab
