// Internal. A checkpoint may hold a variable in slices, and a model may restore one from a slice.
#pragma once

#include <string>
#include <vector>

#include "core/graph/tensor.h"

namespace placelab {

/// A box within a tensor: a start and a length for each axis.
struct Slice {
  static constexpr std::int64_t kWholeAxis = -1;  ///< As a length.
  std::vector<std::pair<std::int64_t, std::int64_t>> extents;

  /// From a restoring op's text, such as "10 4 0,5:-": the whole shape, and then the extents.
  static Slice parse(std::string_view text);
  /// Where a checkpoint keeps this slice of the tensor `name`.
  std::string key(std::string_view name) const;

  // These throw unless it lies within the whole, and any part has its shape and the whole's type.

  Shape shape_in(const Shape& whole) const;
  Tensor cut_from(const Tensor& whole) const;
  void paste(const Tensor& part, Tensor& whole) const;
};

}  // namespace placelab
