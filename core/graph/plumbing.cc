#include "core/graph/plumbing.h"

#include "core/ops/record.h"

namespace placelab {

FlatNode make_plumbing(const FlatGraph& graph, std::string name, std::string_view op,
                       std::vector<Endpoint> inputs, Attrs attrs) {
  Operands operands;
  for (const Endpoint input : inputs) operands.add(graph.type(input));
  FlatNode node{make_node(std::move(name), op, operands, std::move(attrs))};
  for (size_t port = 0; port < node.outputs.size(); ++port) {
    node.outputs[port].shape = operands.types[op == "IdentityN" ? port : 0].shape;
  }
  if (op == "Merge") node.outputs[1].shape = {};
  node.inputs = std::move(inputs);
  node.generated = node.inlined = true;
  return node;
}

}  // namespace placelab
