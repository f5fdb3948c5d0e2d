#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/graph/dtype.h"

namespace placelab {

/// A tensor's dimensions. In a graph, a dimension or the whole rank may be unknown.
class Shape {
 public:
  static constexpr std::int64_t kUnknown = -1;
  static constexpr int kMaxRank = 32;

  /// A scalar.
  Shape() = default;
  /// Throws past kMaxRank, and for a dimension below kUnknown.
  Shape(std::initializer_list<std::int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  explicit Shape(std::span<const std::int64_t> dims);

  /// A shape whose dimensions are all unknown, and with a negative `rank` their number too.
  static Shape unknown(std::int64_t rank = -1);

  bool has_rank() const { return rank_ >= 0; }
  /// -1 if unknown.
  int rank() const { return rank_; }
  /// kUnknown if the rank is.
  std::int64_t operator[](int axis) const { return has_rank() ? begin()[axis] : kUnknown; }
  const std::int64_t* begin() const { return rank_ > kInline ? spilled_.data() : inline_.data(); }
  const std::int64_t* end() const { return begin() + std::max(rank_, 0); }

  void push_back(std::int64_t dim);

  /// kUnknown unless the whole shape is known. Throws on overflow.
  std::int64_t elements() const;
  /// Whether one tensor could have both shapes.
  bool compatible_with(const Shape& other) const;

  bool operator==(const Shape& other) const {
    return rank_ == other.rank_ && inline_ == other.inline_ && spilled_ == other.spilled_;
  }

 private:
  static constexpr int kInline = 4;  // Most shapes are copied without allocating.

  int rank_ = 0;
  std::array<std::int64_t, kInline> inline_{};
  std::vector<std::int64_t> spilled_;
};

/// "[2,?]", or "<unknown>".
std::string to_string(const Shape& shape);

/// What is known about a tensor before it exists.
struct TensorType {
  DType dtype = DType::invalid;
  Shape shape = Shape::unknown();

  /// Empty if unknown. Throws on overflow.
  std::optional<std::int64_t> bytes() const;
  bool operator==(const TensorType&) const = default;
};

/// "float32[2,?]".
std::string to_string(const TensorType& type);

}  // namespace placelab
