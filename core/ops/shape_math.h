// Internal. The builder calls these rules with what it knows, and kernels with whole shapes, so a
// mistake reads the same whenever it is found. Each throws InvalidArgument.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/graph/attrs.h"
#include "core/graph/per_axis.h"

namespace placelab {

/// The most specific shape that covers both.
Shape common_shape(const Shape& a, const Shape& b);
void require_rank(const Shape& shape, int rank, std::string_view what);

Shape broadcast_shape(const Shape& a, const Shape& b);
Shape matmul_shape(const Shape& a, const Shape& b, bool transpose_a, bool transpose_b);
Shape transposed_shape(const Shape& input, const Tensor& permutation);
/// One of `dims` may be -1, for whatever is left.
Shape reshaped_shape(const Shape& input, const Tensor& dims);
/// The shape that a vector of dimensions spells.
Shape shape_from(const Tensor& dims);
std::int64_t range_length(const Tensor& start, const Tensor& limit, const Tensor& delta);
void check_scatter(const Shape& tensor, const Shape& indices, const Shape& updates);

/// A bit for each axis that `axes` names.
std::uint64_t reduced_axes(int rank, const Tensor& axes);
Shape reduced_shape(const Shape& input, const Tensor& axes, bool keep_dims);

/// A StridedSlice with its masks and negative indices worked out.
struct Slice {
  struct Axis {
    std::int64_t start;
    std::int64_t step;
    std::int64_t count;
  };
  PerAxis<Axis> axes;  ///< One for each axis of the input.
  Shape shape;         ///< With new axes, and without shrunk ones.
};
struct SliceBits {
  explicit SliceBits(const Attrs& attrs);

  std::uint64_t begin;
  std::uint64_t end;
  std::uint64_t ellipsis;
  std::uint64_t new_axis;
  std::uint64_t shrink_axis;
};
/// `input` must have a rank.
Slice resolve_slice(const Shape& input, const Tensor& begin, const Tensor& end,
                    const Tensor& strides, const SliceBits& masks);

}  // namespace placelab
