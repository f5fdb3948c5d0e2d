// MatMul, the reductions, Softmax and random numbers.
#include <atomic>
#include <climits>
#include <random>

#include "core/ops/shape_math.h"
#include "kernels/backend.h"
#include "kernels/formulas.h"
#include "kernels/registry.h"

namespace placelab {
namespace {

int blas_dimension(std::int64_t dim) {
  if (dim > INT_MAX) {
    throw Error(ErrorCode::unimplemented, "a matrix dimension of {} is past BLAS's limit of {}",
                dim, INT_MAX);
  }
  return static_cast<int>(dim);
}

Kernel matmul(const Node& node, const NodeState& /*state*/) {
  return [transpose_a = node.attrs.get_or("transpose_a", false),
          transpose_b = node.attrs.get_or("transpose_b", false)](const Call& call) {
    const Tensor& a = call.input(0);
    const Tensor& b = call.input(1);
    Tensor& c =
        call.allocate(a.dtype(), matmul_shape(a.shape(), b.shape(), transpose_a, transpose_b));
    if (c.size() == 0) return;
    if (a.size() == 0) return backend(call).fill(nullptr, c);
    // Read by columns, a row-major matrix is its own transpose, so ask for c' = b' x a'.
    const Gemm gemm{.dtype = a.dtype(),
                    .transpose_a = transpose_b,
                    .transpose_b = transpose_a,
                    .m = blas_dimension(c.shape()[1]),
                    .n = blas_dimension(c.shape()[0]),
                    .k = blas_dimension(a.shape()[transpose_a ? 0 : 1]),
                    .a = region(b),
                    .lda = blas_dimension(b.shape()[1]),
                    .b = region(a),
                    .ldb = blas_dimension(a.shape()[1]),
                    .c = region(c),
                    .ldc = blas_dimension(c.shape()[1])};
    backend(call).multiply(gemm, b, a, c);
  };
}

Tensor converted(Backend& device, const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  Tensor y = Tensor::allocate(dtype, x.shape(), device.memory());
  if (y.size() > 0) device.map(find_formula("Cast", x.dtype(), dtype), x, y);
  return y;
}

// Sums `x` over the axes in `mask`, first bringing them together if they are apart.
void sum_axes(Backend& device, Tensor x, std::uint64_t mask, Tensor& y) {
  if (x.size() == 0) return device.fill(nullptr, y);
  SumLayout layout;
  bool apart = false;
  std::vector<std::int64_t> order;
  std::vector<std::int64_t> reduced;
  for (int axis = 0; axis < x.shape().rank(); ++axis) {
    const std::int64_t dim = x.shape()[axis];
    const bool reduce = (mask >> axis & 1) != 0;
    apart = apart || (reduce && dim > 1 && layout.inner > 1);
    (reduce ? layout.length : layout.length > 1 ? layout.inner : layout.outer) *= dim;
    (reduce ? reduced : order).push_back(axis);
  }
  if (apart) {
    order.insert(order.end(), reduced.begin(), reduced.end());
    Tensor rows = Tensor::allocate(x.dtype(), {x.size()}, device.memory());
    device.gather(x, transpose_walk(x.shape(), order), rows);
    x = std::move(rows);
    layout = {y.size(), layout.length, 1};
  }
  device.sum(x, layout, y);
}

void divide(Backend& device, Tensor& sums, std::int64_t count) {
  const DType dtype = sums.dtype();
  if (dtype == DType::int64) {  // Only the CPU has this kernel.
    for (auto& sum : std::span(sums.data<std::int64_t>(), sums.size())) {
      sum /= std::max<std::int64_t>(count, 1);
    }
    return;
  }
  // A range of one puts the count in device memory without a copy.
  const Tensor on_host = Tensor::filled(dtype, {}, static_cast<double>(count));
  Tensor divisor = Tensor::allocate(dtype, {}, device.memory());
  device.range(on_host, on_host, divisor);
  device.combine(find_formula("RealDiv", dtype, dtype), sums, divisor, sums);
}

template <bool Mean>
Kernel reduction(const Node& node, const NodeState& /*state*/) {
  return [keep_dims = node.attrs.get_or("keep_dims", false)](const Call& call) {
    Backend& device = backend(call);
    const Tensor& x = call.input(0);
    const Tensor& axes = call.input(1);
    const DType wide = x.dtype() == DType::float16         ? DType::float32
                       : x.dtype() == DType::int32 && Mean ? DType::int64
                                                           : x.dtype();
    Tensor y = Tensor::allocate(wide, reduced_shape(x.shape(), axes, keep_dims), device.memory());
    if (y.size() > 0) {
      sum_axes(device, converted(device, x, wide), reduced_axes(x.shape().rank(), axes), y);
      if (Mean) divide(device, y, x.size() / y.size());
    }
    call.output() = converted(device, y, x.dtype());
  };
}

// The greatest of each row, as a column. Each round keeps the greater of a row's two halves, which
// overlap if its length is odd.
Tensor row_maxima(Backend& device, Tensor rows) {
  const int maximum = find_formula("Maximum", rows.dtype(), rows.dtype());
  while (rows.shape()[1] > 1) {
    const std::int64_t length = rows.shape()[1];
    const auto half = [&](std::int64_t start) {
      Tensor part =
          Tensor::allocate(rows.dtype(), {rows.shape()[0], (length + 1) / 2}, device.memory());
      Walk walk;
      walk.start = start;
      walk.push({part.shape()[0], length, 0});
      walk.push({part.shape()[1], 1, 0});
      device.gather(rows, walk, part);
      return part;
    };
    Tensor front = half(0);
    device.combine(maximum, front, half(length / 2), front);
    rows = std::move(front);
  }
  return rows;
}

void softmax(const Call& call) {
  Backend& device = backend(call);
  const Tensor& x = call.input(0);
  if (x.shape().rank() == 0) reject("the logits must have a rank of at least one");
  if (x.size() == 0) return static_cast<void>(call.allocate(x.dtype(), x.shape()));
  const DType wide = x.dtype() == DType::float16 ? DType::float32 : x.dtype();
  const std::int64_t length = x.shape()[x.shape().rank() - 1];
  Tensor rows;
  rows.view(converted(device, x, wide), 0, {x.size() / length, length}, x.size());
  Tensor y = Tensor::allocate(wide, rows.shape(), device.memory());
  Tensor sums = Tensor::allocate(wide, {rows.shape()[0], 1}, device.memory());
  // With its greatest value taken off, no row overflows.
  device.combine(find_formula("Sub", wide, wide), rows, row_maxima(device, rows), y);
  device.map(find_formula("Exp", wide, wide), y, y);
  device.sum(y, {sums.size(), length, 1}, sums);
  device.combine(find_formula("RealDiv", wide, wide), y, sums, y);
  call.output().view(converted(device, y, x.dtype()), 0, x.shape(), x.size());
}

// TensorFlow writes the graph's seed and then the op's, and two zeros if it has neither.
std::uint64_t seed_of(const Node& node) {
  const auto seed = static_cast<std::uint64_t>(node.attrs.get<std::int64_t>("seed"));
  const auto* second = node.attrs.find<std::int64_t>("seed2");
  if (second == nullptr) return seed;
  if (seed != 0 || *second != 0) return seed * 0x9E3779B97F4A7C15U + *second;
  std::random_device entropy;
  return std::uint64_t{entropy()} << 32 | entropy();
}

Kernel random_normal(const Node& node, const NodeState& state) {
  return [seed = seed_of(node), dtype = node.attrs.get<DType>("dtype"),
          draws = state.get<std::atomic<std::uint64_t>>()](const Call& call) {
    Tensor& y = call.allocate(dtype, shape_from(call.input(0)));
    if (y.size() > 0) backend(call).random_normal({y.size(), seed, (*draws)++}, y);
  };
}

}  // namespace

void add_math_kernels(KernelRegistry& registry) {
  OpKernels(registry, "MatMul", "T", matmul).cpu(kNumbers).gpu(kFloats);
  OpKernels(registry, "Sum", "T", reduction<false>)
      .cpu(kNumbers)
      .gpu(kFloatsAndInt64, {"reduction_indices"})
      .gpu_on_host();
  OpKernels(registry, "Mean", "T", reduction<true>)
      .cpu(kNumbers)
      .gpu(kFloats, {"reduction_indices"});
  OpKernels(registry, "Softmax", "T", plain(softmax)).cpu(kFloats).gpu(kFloats);
  OpKernels(registry, "RandomStandardNormal", "dtype", random_normal)
      .cpu(kFloats)
      .where("T", DType::int32)
      .gpu(kFloats, {"shape"});
}

}  // namespace placelab
