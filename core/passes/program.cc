#include "core/passes/program.h"

namespace placelab::serving {

std::vector<std::vector<NodeId>> readers_of(const Program& program) {
  const std::vector<bool> needed = needed_by(program.graph, program.roots);
  std::vector<std::vector<NodeId>> readers(needed.size());
  for (NodeId id = 0; id < program.graph.size(); ++id) {
    if (!needed[id]) continue;
    for (const Endpoint input : program.graph[id].inputs) readers[input.node].push_back(id);
  }
  for (const Endpoint root : program.roots) readers[root.node].push_back(kNoNode);
  return readers;
}

const Tensor* constant_at(const Graph& graph, Endpoint tensor) {
  const Node& node = graph[tensor.node];
  const Tensor* value = node.op.is(Trait::constant) ? node.attrs.find<Tensor>("value") : nullptr;
  return value != nullptr && value->has_value() && value->dtype() == graph.type(tensor).dtype
             ? value
             : nullptr;
}

NodeId add_uniquely(Graph& graph, Node node) {
  while (graph.find(node.name) != kNoNode) node.name += fmt::format("_{}", graph.size());
  return graph.add(std::move(node));
}

Program Rewrite::apply(const Program& old,
                       const std::function<Ports(Rewrite&, Node, NodeId)>& rule) {
  const std::vector<bool> needed = needed_by(old.graph, old.roots);
  Rewrite rewrite;
  rewrite.ports_.resize(needed.size());
  rewrite.last_added_.resize(needed.size());
  for (NodeId id = 0; id < old.graph.size(); ++id) {
    if (!needed[id]) continue;
    Node node = old.graph[id];
    node.control_inputs.clear();
    for (Endpoint& input : node.inputs) input = rewrite[input];
    rewrite.ports_[id] = rule(rewrite, std::move(node), id);
    rewrite.last_added_[id] = rewrite.graph().size() - 1;
  }
  for (const Endpoint root : old.roots) rewrite.made_.roots.push_back(rewrite[root]);
  return std::move(rewrite.made_);
}

Program Rewrite::pruned(const Program& old) {
  return apply(old,
               [](Rewrite& rewrite, Node node, NodeId) { return rewrite.add(std::move(node)); });
}

Endpoint Rewrite::operator[](Endpoint old) const {
  if (old.port == Endpoint::kControl) return {last_added_[old.node], Endpoint::kControl};
  return ports_[old.node].empty() ? Endpoint() : ports_[old.node][old.port];
}

Rewrite::Ports Rewrite::add(Node node) {
  const NodeId id = add_uniquely(made_.graph, std::move(node));
  Ports ports;
  for (int port = 0; port < std::ssize(graph()[id].outputs); ++port) ports.push_back({id, port});
  return ports;
}

Endpoint Rewrite::add_constant(const Node& like, Tensor value) {
  const TensorType type = value.type();
  return add({.name = like.name,
              .op = OpType("Const"),
              .attrs = {{"dtype", type.dtype}, {"value", std::move(value)}},
              .device = like.device,
              .outputs = {type}})[0];
}

}  // namespace placelab::serving
