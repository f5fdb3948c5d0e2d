#include "core/graph/make_node.h"

#include "core/ops/facts.h"

namespace placelab {
namespace {

// A type that no kernel takes would otherwise surface only when the whole graph is placed.
void check_types(const Node& node, const Operands& operands) {
  if (node.op.is(Trait::floats_only)) {
    const DType dtype = node.outputs[0].dtype;
    if (dtype != DType::float16 && dtype != DType::float32 && dtype != DType::float64)
      reject("it takes float16, float32 or float64, not {}", dtype);
  } else if (node.op.is(Trait::numbers_only)) {
    const DType dtype = operands.types[0].dtype;
    if (dtype == DType::boolean || dtype == DType::resource)
      reject("it takes numbers, not {}. Cast the input first.", dtype);
  }
}

void infer_outputs(Node& node, const Operands& operands) {
  std::vector<records::Fact> facts(operands.types.size() + node.outputs.size());
  std::vector<const records::Fact*> inputs;
  for (size_t i = 0; i < operands.types.size(); ++i) {
    const Tensor& value = operands.values[i];
    facts[i].shape = operands.types[i].shape;
    if (value.has_value() && value.size() <= records::kMaxValues)
      facts[i].values = value.to_doubles();
    inputs.push_back(&facts[i]);
  }
  const std::span outputs = std::span(facts).subspan(inputs.size());
  records::Op(node, inputs, outputs).apply_rule();
  for (size_t port = 0; port < outputs.size(); ++port) {
    TensorType& type = node.outputs[port];
    type.shape =
        node.op.is(Trait::declares_shape) ? node.attrs.get<Shape>("shape") : outputs[port].shape;
    type.bytes();  // Refuses a size that overflows now, while the node has a name.
  }
}

}  // namespace

Node make_node(std::string name, std::string_view op, const Operands& operands, Attrs attrs) {
  Node node{.name = std::move(name), .op = OpType(op), .attrs = std::move(attrs)};
  const std::optional<Signature>& signature = node.op.record().signature;
  if (!signature) throw Error(ErrorCode::not_found, "there is no op named '{}'", op);
  node.stateful = signature->stateful;
  try {
    signature->bind(operands.types, node.attrs);
    node.outputs = port_types(signature->outputs, node.attrs);
    check_types(node, operands);
    infer_outputs(node, operands);
  } catch (const Error& error) {
    throw Error(error.code(), "node '{}' ({}): {}", node.name, op, error.what());
  }
  return node;
}

FlatNode make_plumbing(const FlatGraph& graph, std::string name, std::string_view op,
                       std::vector<Endpoint> inputs, Attrs attrs) {
  Operands operands;
  for (const Endpoint input : inputs) operands.add(graph.type(input));
  FlatNode node{make_node(std::move(name), op, operands, std::move(attrs))};
  node.inputs = std::move(inputs);
  node.generated = node.inlined = true;
  return node;
}

}  // namespace placelab
