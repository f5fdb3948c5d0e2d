#include "core/ops/work.h"

namespace placelab {
namespace records {

double dim(const Shape& shape, int axis) {
  if (axis < 0) axis += shape.rank();
  return axis >= 0 && axis < shape.rank() && shape[axis] >= 0 ? static_cast<double>(shape[axis])
                                                              : 1;
}

double assumed_elements(const Shape& shape) {
  double count = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) count *= dim(shape, axis);
  return count;
}

void Work::touch(const TensorType& type, double times) const {
  cost.bytes += times * assumed_bytes(type);
  if (assumed_elements(type.shape) < cost.elements || type.dtype == DType::resource) return;
  cost.elements = assumed_elements(type.shape);
  cost.dtype = type.dtype;
}

void each_operand(const Work& work) {
  for (const TensorType& type : work.operands.types) work.touch(type);
  for (const TensorType& type : work.outputs) work.touch(type);
}

void with_second_pass(const Work& work) {
  each_operand(work);
  if (work.node.attrs.get_or("is_training", true)) work.touch(work.in(0));
}

void multiply(const Work& work, const Product& product) {
  each_operand(work);
  work.cost.product = product;
  work.cost.dtype = work.out().dtype;
  work.cost.elements = work.cost.bytes / std::max(size_of(work.cost.dtype), 1);
}

}  // namespace records

double assumed_bytes(const TensorType& type) {
  return type.dtype == DType::resource
             ? 0
             : records::assumed_elements(type.shape) * size_of(type.dtype);
}

OpCost product_cost(const Product& p, DType dtype) {
  const double elements = p.batch * (p.m * p.k + p.k * p.n + p.m * p.n);
  return {Family::matmul, dtype, elements * size_of(dtype), elements, p};
}

OpCost op_cost(const Node& node, const Operands& operands, std::span<const TensorType> outputs) {
  const CostRule& rule = node.op.record().cost;
  OpCost cost{
      .family = rule.family, .reads_indices = node.op.is(Trait::reads_indices), .kind = rule.kind};
  if (is_view(node)) {
    cost.launches = 0;
    return cost;
  }
  (rule.count != nullptr ? rule.count : records::each_operand)({node, operands, outputs, cost});
  cost.flops += cost.product.flops() + rule.flops_per_element * cost.elements;
  return cost;
}

}  // namespace placelab
