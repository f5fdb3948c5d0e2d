#include "core/ops/shape_math.h"

#include <bit>
#include <cmath>

namespace placelab {
namespace {

constexpr std::int64_t kUnknown = Shape::kUnknown;

bool differ(std::int64_t a, std::int64_t b) { return a != b && a != kUnknown && b != kUnknown; }

PerAxis<std::int64_t> vector_of(const Tensor& tensor, std::string_view what) {
  require_rank(tensor.shape(), 1, what);
  const bool narrow = tensor.dtype() == DType::int32;
  if (!narrow && tensor.dtype() != DType::int64)
    reject("expected int32 or int64 indices, found {}", tensor.type());
  PerAxis<std::int64_t> values;
  for (std::int64_t i = 0; i < tensor.size(); ++i)
    values.push_back(narrow ? tensor.data<std::int32_t>()[i] : tensor.data<std::int64_t>()[i]);
  return values;
}

// How many steps of `step` stay short of `distance`. Unsigned, since either may be INT64_MIN.
std::uint64_t steps_within(std::uint64_t distance, std::int64_t step) {
  const auto size = static_cast<std::uint64_t>(step);
  return distance == 0 ? 0 : (distance - 1) / (step < 0 ? -size : size) + 1;
}

// `begin` and `end` are empty where a mask asks for the widest range.
Slice::Axis slice_axis(std::int64_t dim, std::optional<std::int64_t> begin,
                       std::optional<std::int64_t> end, std::int64_t step) {
  if (dim == kUnknown) return {0, step, kUnknown};
  const std::int64_t low = step > 0 ? 0 : -1;
  const std::int64_t high = dim + low;
  const auto clamped = [&](std::int64_t i) { return std::clamp(i < 0 ? i + dim : i, low, high); };
  const std::int64_t first = begin ? clamped(*begin) : step > 0 ? low : high;
  const std::int64_t last = end ? clamped(*end) : step > 0 ? high : low;
  const std::int64_t distance = std::max<std::int64_t>(step > 0 ? last - first : first - last, 0);
  const auto count = step == 1 ? distance : static_cast<std::int64_t>(steps_within(distance, step));
  return {first, count > 1 ? step : 1, count};
}

Slice::Axis single_index(std::int64_t dim, std::int64_t index, std::int64_t step) {
  if (step < 0) reject("a single index cannot have a negative stride");
  if (dim != kUnknown && (index < -dim || index >= dim)) {
    reject("slice index {} is out of bounds for a dimension of {}", index, dim);
  }
  return {index < 0 && dim != kUnknown ? index + dim : index, 1, 1};
}

}  // namespace

Shape common_shape(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank() || !a.has_rank()) return Shape::unknown();
  Shape common;
  for (int i = 0; i < a.rank(); ++i) common.push_back(a[i] == b[i] ? a[i] : kUnknown);
  return common;
}

void require_rank(const Shape& shape, int rank, std::string_view what) {
  if (shape.has_rank() && shape.rank() != rank) {
    reject("{} must have rank {}, but has shape {}", what, rank, shape);
  }
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::unknown();
  Shape result;
  for (int back = std::max(a.rank(), b.rank()); back > 0; --back) {
    const std::int64_t x = back <= a.rank() ? a[a.rank() - back] : 1;
    const std::int64_t y = back <= b.rank() ? b[b.rank() - back] : 1;
    if (x != 1 && y != 1 && differ(x, y)) reject("shapes {} and {} do not broadcast", a, b);
    result.push_back(x == 1 || (x == kUnknown && y != 1) ? y : x);
  }
  return result;
}

Shape matmul_shape(const Shape& a, const Shape& b, bool transpose_a, bool transpose_b) {
  require_rank(a, 2, "input 'a'");
  require_rank(b, 2, "input 'b'");
  const std::int64_t inner_a = a[transpose_a ? 0 : 1];
  const std::int64_t inner_b = b[transpose_b ? 1 : 0];
  if (differ(inner_a, inner_b)) {
    reject("cannot multiply {} by {}: the inner dimensions are {} and {}", a, b, inner_a, inner_b);
  }
  return {a[transpose_a ? 1 : 0], b[transpose_b ? 0 : 1]};
}

Shape transposed_shape(const Shape& input, const Tensor& permutation) {
  const auto order = vector_of(permutation, "the permutation");
  const auto rank = static_cast<int>(order.size());
  Shape result;
  std::uint64_t seen = 0;
  for (const std::int64_t given : order) {
    const auto axis = given < 0 ? given + rank : given;
    if (axis < 0 || axis >= rank || (seen >> axis & 1) != 0 ||
        (input.has_rank() && input.rank() != rank)) {
      reject("[{}] is not a permutation of the axes of {}", join(order, ","), input);
    }
    seen |= std::uint64_t{1} << axis;
    result.push_back(input[static_cast<int>(axis)]);
  }
  return result;
}

Shape reshaped_shape(const Shape& input, const Tensor& dims) {
  auto wanted = vector_of(dims, "the new shape");
  Shape asked(wanted);  // One name for every result lets it be built in place.
  auto* const open = std::find(wanted.begin(), wanted.end(), kUnknown);
  if (std::count(open, wanted.end(), kUnknown) > 1) reject("only one dimension may be -1");
  const std::int64_t size = input.elements();
  if (size == kUnknown || (open == wanted.end() && asked.elements() == size)) return asked;
  if (open != wanted.end()) {
    // As in TensorFlow, where the new shape has a zero, zeros on both sides are set aside.
    const bool has_zero = std::count(wanted.begin(), wanted.end(), 0) > 0;
    const auto product = [&](const Shape& shape) {
      Shape factors;
      for (const std::int64_t dim : shape) {
        if (dim > 0 || (dim == 0 && !has_zero)) factors.push_back(dim);
      }
      return factors.elements();
    };
    *open = product(input) / product(asked);
  }
  if (Shape(wanted).elements() != size) {
    reject("cannot reshape a tensor with {} elements to shape [{}]", size, join(asked, ","));
  }
  asked = Shape(wanted);
  return asked;
}

Shape shape_from(const Tensor& dims) {
  Shape shape(vector_of(dims, "the shape"));
  if (shape.elements() == kUnknown) reject("dimension -1 is negative");
  return shape;
}

std::int64_t range_length(const Tensor& start, const Tensor& limit, const Tensor& delta) {
  for (const Tensor* input : {&start, &limit, &delta})
    require_rank(input->shape(), 0, "each input");
  return visit_dtype(start.dtype(), [&]<class T>(T) {
    const auto value = [](const Tensor& tensor) { return convert<Wide<T>>(tensor.values<T>()[0]); };
    const auto from = value(start);
    const auto to = value(limit);
    const auto step = value(delta);
    if (step == 0 || (step > 0 ? from > to : from < to)) {
      reject("a step of {} never leads from {} to {}", step, from, to);
    }
    long double length = 0;
    if constexpr (std::is_integral_v<T>) {
      const auto unsigned_gap = static_cast<std::uint64_t>(std::max(from, to)) -
                                static_cast<std::uint64_t>(std::min(from, to));
      length = steps_within(unsigned_gap, step);
    } else {
      length = std::ceil(std::abs((to - from) / step));
    }
    if (!(length < 0x1p63L)) reject("the range from {} to {} by {} is too long", from, to, step);
    return static_cast<std::int64_t>(length);
  });
}

void check_scatter(const Shape& tensor, const Shape& indices, const Shape& updates) {
  if (tensor.rank() == 0) reject("the tensor must have a rank of at least one");
  if (indices.rank() == 0) reject("the indices must have a rank of at least one");
  if (updates.rank() == 0) reject("the updates must have a rank of at least one");
  if (tensor.elements() == 0 && (indices.elements() > 0 || updates.elements() > 0)) {
    reject("indices and updates were given for a tensor of the empty shape {}", tensor);
  }
  if (!tensor.has_rank() || !indices.has_rank()) return;
  const std::int64_t depth = indices[indices.rank() - 1];
  if (depth == kUnknown) return;
  // TensorFlow has kernels for these depths alone.
  if (depth < 1 || depth > 7) reject("each index must have 1 to 7 numbers, not {}", depth);
  if (depth > tensor.rank()) reject("indices {} are too deep for a tensor {}", indices, tensor);
  Shape wanted(std::span(indices.begin(), indices.end() - 1));
  for (auto axis = static_cast<int>(depth); axis < tensor.rank(); ++axis) {
    wanted.push_back(tensor[axis]);
  }
  if (!wanted.compatible_with(updates)) {
    reject("indices {} into a tensor {} need updates of shape {}, not {}", indices, tensor, wanted,
           updates);
  }
}

std::uint64_t reduced_axes(int rank, const Tensor& axes) {
  if (axes.shape().rank() > 1)
    reject("the axes must be a scalar or a vector, not {}", axes.shape());
  std::uint64_t mask = 0;
  for (const std::int64_t axis : axes.to_indices()) {
    if (axis < -rank || axis >= rank) reject("a tensor of rank {} has no axis {}", rank, axis);
    const std::uint64_t bit = std::uint64_t{1} << (axis < 0 ? axis + rank : axis);
    if ((mask & bit) != 0) reject("axis {} is named twice", axis);
    mask |= bit;
  }
  return mask;
}

Shape reduced_shape(const Shape& input, const Tensor& axes, bool keep_dims) {
  if (!input.has_rank()) return input;
  const std::uint64_t mask = reduced_axes(input.rank(), axes);
  Shape result;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool reduced = (mask >> axis & 1) != 0;
    if (!reduced || keep_dims) result.push_back(reduced ? 1 : input[axis]);
  }
  return result;
}

SliceBits::SliceBits(const Attrs& attrs)
    : begin(attrs.get_or<std::int64_t>("begin_mask", 0)),
      end(attrs.get_or<std::int64_t>("end_mask", 0)),
      ellipsis(attrs.get_or<std::int64_t>("ellipsis_mask", 0)),
      new_axis(attrs.get_or<std::int64_t>("new_axis_mask", 0)),
      shrink_axis(attrs.get_or<std::int64_t>("shrink_axis_mask", 0)) {}

Slice resolve_slice(const Shape& input, const Tensor& begin, const Tensor& end,
                    const Tensor& strides, const SliceBits& masks) {
  const auto begins = vector_of(begin, "'begin'");
  const auto ends = vector_of(end, "'end'");
  const auto steps = vector_of(strides, "'strides'");
  const size_t entries = steps.size();
  if (begins.size() != entries || ends.size() != entries || entries >= Shape::kMaxRank) {
    reject("'begin', 'end' and 'strides' must have one length, below {}", Shape::kMaxRank);
  }
  const std::uint64_t used = (std::uint64_t{1} << entries) - 1;
  const std::uint64_t ellipsis = masks.ellipsis & used;
  const std::uint64_t new_axis = masks.new_axis & used & ~ellipsis;
  if (std::popcount(ellipsis) > 1) reject("a slice may have only one ellipsis");
  const int indexed = static_cast<int>(entries) - std::popcount(ellipsis | new_axis);
  if (indexed > input.rank()) reject("{} indices are too many for shape {}", indexed, input);

  Slice slice;
  const auto next_dim = [&] { return input[static_cast<int>(slice.axes.size())]; };
  const auto keep = [&](Slice::Axis axis) {
    slice.axes.push_back(axis);
    slice.shape.push_back(axis.count);
  };
  for (size_t i = 0; i < entries; ++i) {
    const auto has = [&](std::uint64_t bits) { return (bits >> i & 1) != 0; };
    if (has(ellipsis)) {
      for (int n = indexed; n < input.rank(); ++n) keep({0, 1, next_dim()});
    } else if (has(new_axis)) {
      slice.shape.push_back(1);
    } else if (steps[i] == 0) {
      reject("strides[{}] must not be zero", i);
    } else if (has(masks.shrink_axis)) {
      slice.axes.push_back(single_index(next_dim(), begins[i], steps[i]));
    } else {
      keep(slice_axis(next_dim(), has(masks.begin) ? std::nullopt : std::optional(begins[i]),
                      has(masks.end) ? std::nullopt : std::optional(ends[i]), steps[i]));
    }
  }
  while (std::ssize(slice.axes) < input.rank()) keep({0, 1, next_dim()});
  return slice;
}

}  // namespace placelab
