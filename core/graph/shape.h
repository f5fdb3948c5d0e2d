#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <memory>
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
  explicit Shape(std::span<const std::int64_t> dims) {
    for (const std::int64_t dim : dims) push_back(dim);
  }

  /// A shape whose dimensions are all unknown, and with a negative `rank` their number too.
  static Shape unknown(std::int64_t rank = -1);

  bool has_rank() const { return rank_ >= 0; }
  /// -1 if unknown.
  int rank() const { return rank_; }
  /// kUnknown if the rank is.
  std::int64_t operator[](int axis) const { return has_rank() ? begin()[axis] : kUnknown; }
  const std::int64_t* begin() const {
    return rank_ > kInline ? spilled_.dims->data() : inline_.data();
  }
  const std::int64_t* end() const { return begin() + std::max(rank_, 0); }

  /// kUnknown unless the whole shape is known. Throws on overflow.
  std::int64_t elements() const {
    if (rank_ == 0 || rank_ == 1) return rank_ == 0 ? 1 : inline_[0];
    const bool small_matrix =
        rank_ == 2 && static_cast<std::uint64_t>(inline_[0] | inline_[1]) <= INT32_MAX;
    return small_matrix ? inline_[0] * inline_[1] : count_elements();
  }

  bool operator==(const Shape& other) const {
    bool same = rank_ == other.rank_;
    for (int axis = 0; axis < kInline; ++axis) same = same && inline_[axis] == other.inline_[axis];
    return same && (rank_ <= kInline || *spilled_.dims == *other.spilled_.dims);
  }

  // The rest is internal.

  /// The most elements of a constant that may spell a shape: two for each axis, as paddings have.
  static constexpr std::int64_t kMaxSpelling = 2 * kMaxRank;

  void push_back(std::int64_t dim) {
    if (dim < kUnknown || rank_ < 0 || rank_ >= kInline) return push_back_slowly(dim);
    inline_[rank_++] = dim;
  }

  /// Whether one tensor could have both shapes.
  bool compatible_with(const Shape& other) const;

 private:
  static constexpr int kInline = 4;  // Most shapes are copied without allocating.

  // One pointer, copied deeply.
  struct Spilled {
    using Dims = std::array<std::int64_t, kMaxRank>;

    Spilled() = default;
    Spilled(const Spilled& other)
        : dims(other.dims ? std::make_unique<Dims>(*other.dims) : nullptr) {}
    Spilled(Spilled&&) noexcept = default;
    Spilled& operator=(const Spilled& other) {
      if (dims || other.dims) *this = Spilled(other);
      return *this;
    }
    Spilled& operator=(Spilled&&) noexcept = default;

    std::unique_ptr<Dims> dims;
  };

  void push_back_slowly(std::int64_t dim);
  std::int64_t count_elements() const;

  int rank_ = 0;
  std::array<std::int64_t, kInline> inline_{};
  Spilled spilled_;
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
