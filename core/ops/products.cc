// Matrix products.
#include "core/ops/families.h"
#include "core/ops/shape_math.h"

namespace placelab::records {
namespace {

void matmul(const Op& op) {
  op.out().shape =
      matmul_shape(op.in(0).shape, op.in(1).shape, op.flag("transpose_a"), op.flag("transpose_b"));
}

void batch_matmul(const Op& op) {
  const Dims a = op.dims(0);
  const Dims b = op.dims(1);
  need(a.size() >= 2 && b.size() >= 2);
  const auto batch = [](const Dims& dims) { return Shape(std::span(dims).first(dims.size() - 2)); };
  Shape shape = broadcast_shape(batch(a), batch(b));
  shape.push_back(a.end()[op.flag("adj_x") ? -1 : -2]);
  shape.push_back(b.end()[op.flag("adj_y") ? -2 : -1]);
  op.out().shape = shape;
}

void matmul_work(const Work& work) {
  const Shape result = work.out().shape;
  const bool flipped =
      work.node.attrs.get_or("transpose_a", false) || work.node.attrs.get_or("adj_x", false);
  Product product{1, dim(result, -2), dim(work.in(0).shape, flipped ? -2 : -1), dim(result, -1)};
  // One matrix on the right serves the whole batch, as one tall product.
  for (int axis = 0; axis < result.rank() - 2; ++axis)
    (work.in(1).shape.rank() == 2 ? product.m : product.batch) *= dim(result, axis);
  multiply(work, product);
}

}  // namespace

void add_products(Records& records) {
  using enum Trait;
  records.add("MatMul(a: T, b: T) -> product: T", matmul, {kProducts, Family::matmul, matmul_work},
              {numbers_only});
  records.add("SparseMatMul", matmul, {kProducts, Family::matmul, matmul_work});
  records.add("BatchMatMul BatchMatMulV2 BatchMatMulV3", batch_matmul,
              {kProducts, Family::matmul, matmul_work});
}

}  // namespace placelab::records
