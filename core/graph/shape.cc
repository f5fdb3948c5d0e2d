#include "core/graph/shape.h"

#include "core/graph/error.h"

namespace placelab {

Shape Shape::unknown(std::int64_t rank) {
  Shape shape;
  if (rank < 0) shape.rank_ = -1;
  while (shape.rank_ < rank) shape.push_back(kUnknown);
  return shape;
}

void Shape::push_back_slowly(std::int64_t dim) {
  if (dim < kUnknown) reject("dimension {} is negative", dim);
  if (rank_ == kMaxRank) reject("a tensor's rank is limited to {}", kMaxRank);
  if (!has_rank()) return;
  if (rank_ == kInline) {
    spilled_.dims = std::make_unique<Spilled::Dims>();
    std::copy(inline_.begin(), inline_.end(), spilled_.dims->begin());
  }
  (*spilled_.dims)[rank_++] = dim;
}

std::int64_t Shape::count_elements() const {
  if (!has_rank()) return kUnknown;
  // Zeros are set aside, so that no product over some of a valid shape's axes can overflow.
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t dim : *this) {
    if (dim == kUnknown) return kUnknown;
    empty = empty || dim == 0;
    if (dim != 0 && __builtin_mul_overflow(count, dim, &count)) {
      reject("shape {} has more than 2^63 elements", *this);
    }
  }
  return empty ? 0 : count;
}

bool Shape::compatible_with(const Shape& other) const {
  if (!has_rank() || !other.has_rank()) return true;
  return std::equal(begin(), end(), other.begin(), other.end(), [](std::int64_t a, std::int64_t b) {
    return a == b || a == kUnknown || b == kUnknown;
  });
}

std::string to_string(const Shape& shape) {
  if (!shape.has_rank()) return "<unknown>";
  std::vector<std::string> dims;
  for (const std::int64_t dim : shape) dims.push_back(dim < 0 ? "?" : std::to_string(dim));
  return fmt::format("[{}]", join(dims, ","));
}

std::optional<std::int64_t> TensorType::bytes() const {
  std::int64_t total = shape.elements();
  if (total == Shape::kUnknown || size_of(dtype) == 0) return std::nullopt;
  if (__builtin_mul_overflow(total, size_of(dtype), &total)) {
    reject("{} takes more than 2^63 bytes", *this);
  }
  return total;
}

std::string to_string(const TensorType& type) {
  return fmt::format("{}{}", type.dtype, type.shape);
}

}  // namespace placelab
