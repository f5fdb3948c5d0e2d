#include "core/passes/passes.h"

namespace placelab::serving {
namespace {

bool is_scalar_one(const Tensor* value) {
  return value != nullptr && value->shape() == Shape() && value->to_doubles()[0] == 1;
}

// Where the shapes are known to fit, a bias is a plain sum, which can be fused.
bool is_plain_sum(const Graph& graph, const Node& node) {
  if (!node.op.is_named("BiasAdd") ||
      node.attrs.get_or<std::string>("data_format", "").starts_with("NC"))
    return false;
  const Shape& value = node.outputs.at(0).shape;
  const Shape& bias = graph.type(node.inputs.at(1)).shape;
  return value.rank() > 1 && bias.rank() == 1 && bias[0] > 0 && bias[0] == value[value.rank() - 1];
}

}  // namespace

Program simplify(const Program& program) {
  return Rewrite::apply(program, [](Rewrite& rewrite, Node node, NodeId /*id*/) -> Rewrite::Ports {
    if (node.op.is(Trait::passes_on, Trait::forwards_each, Trait::has_default)) return node.inputs;
    // Keras's swish multiplies by a beta of 1.
    for (int side = 0; side < 2 && node.op.is_named("Mul"); ++side) {
      if (is_scalar_one(constant_at(rewrite.graph(), node.inputs.at(side))))
        return {node.inputs[1 - side]};
    }
    if (is_plain_sum(rewrite.graph(), node)) node.op = OpType("AddV2");
    return rewrite.add(std::move(node));
  });
}

}  // namespace placelab::serving
