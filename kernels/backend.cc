#include "kernels/backend.h"

#include <ranges>

namespace placelab {

static_assert(Walk::kMaxRank == Shape::kMaxRank);

PerAxis<std::int64_t> strides_of(const Shape& shape) {
  PerAxis<std::int64_t> strides;
  for (std::int64_t stride = 1; const std::int64_t dim : std::views::reverse(shape))
    strides.push_back(std::exchange(stride, stride * dim));
  std::reverse(strides.begin(), strides.end());
  return strides;
}

Walk broadcast_walk(const Shape& x, const Shape& y, const Shape& result) {
  // Steps inwards through one input; `rest` is its size over the axes that are still to come.
  const auto stride = [&](const Shape& input, std::int64_t& rest, int axis) -> std::int64_t {
    const int own = axis - (result.rank() - input.rank());
    return own < 0 || input[own] == 1 ? 0 : rest /= input[own];
  };
  std::int64_t rest_x = x.elements();
  std::int64_t rest_y = y.elements();
  Walk walk;
  for (int axis = 0; axis < result.rank(); ++axis) {
    walk.push({result[axis], stride(x, rest_x, axis), stride(y, rest_y, axis)});
  }
  return walk;
}

Walk transpose_walk(const Shape& shape, std::span<const std::int64_t> order) {
  const PerAxis<std::int64_t> strides = strides_of(shape);
  Walk walk;
  for (const std::int64_t given : order) {
    const auto axis = static_cast<int>(given < 0 ? given + shape.rank() : given);
    walk.push({shape[axis], strides[axis], 0});
  }
  return walk;
}

}  // namespace placelab
