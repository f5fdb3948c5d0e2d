// Internal.
#pragma once

#include <array>

#include "core/graph/error.h"
#include "core/graph/shape.h"

namespace placelab {

/// A vector with room for an item for each axis, which kernels can fill without allocating.
template <class T>
class PerAxis {
 public:
  PerAxis() {}  // NOLINT(modernize-use-equals-default): that would let {} zero all the room.
  PerAxis(const PerAxis& other) : size_(other.size_) {
    std::copy(other.begin(), other.end(), begin());
  }
  PerAxis& operator=(const PerAxis&) = delete;

  void push_back(const T& item) {
    if (size_ == Shape::kMaxRank) reject("a tensor's rank is limited to {}", Shape::kMaxRank);
    items_[size_++] = item;
  }
  size_t size() const { return size_; }
  T* begin() { return items_.data(); }
  T* end() { return begin() + size_; }
  const T* begin() const { return items_.data(); }
  const T* end() const { return begin() + size_; }
  const T& operator[](size_t i) const { return items_[i]; }

 private:
  std::array<T, Shape::kMaxRank> items_;
  size_t size_ = 0;
};

}  // namespace placelab
