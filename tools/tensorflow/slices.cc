#include "tools/tensorflow/slices.h"

#include <bit>
#include <cstring>

#include "core/base/text.h"
#include "core/graph/error.h"

namespace placelab {
namespace {

// TensorFlow's OrderedCode: big-endian, after as many set bits as there are bytes.
void append_ordered(std::string& key, std::int64_t number) {
  const auto bits = static_cast<std::uint64_t>(number);
  const int bytes = (static_cast<int>(std::bit_width(number < 0 ? ~bits : bits)) + 7) / 7;
  if (bytes > 8) reject("a slice lies at {}, which is past any tensor", number);
  const std::uint64_t marked = bits ^ (((std::uint64_t{1} << bytes) - 1) << (7 * bytes));
  for (int i = bytes - 1; i >= 0; --i) key += static_cast<char>(marked >> (8 * i));
}

// Calls `copy(in_whole, in_part, bytes)` for each run along the last axis.
template <class Copy>
void for_each_row(const Slice& slice, const Tensor& whole, const Tensor& part, const Copy& copy) {
  const Shape& shape = part.shape();
  const std::int64_t width = size_of(part.dtype());
  const std::int64_t length = shape.rank() == 0 ? 1 : shape[shape.rank() - 1];
  for (std::int64_t first = 0; first < part.size(); first += length) {
    std::int64_t offset = 0;
    std::int64_t stride = 1;
    std::int64_t rest = first;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      offset += (slice.extents[axis].first + rest % shape[axis]) * stride;
      rest /= shape[axis];
      stride *= whole.shape()[axis];
    }
    copy(whole.data<char>() + offset * width, part.data<char>() + first * width, length * width);
  }
}

}  // namespace

Slice Slice::parse(std::string_view text) {
  Slice slice;
  for (const std::string_view extent : split(text.substr(text.rfind(' ') + 1), ':')) {
    const size_t comma = extent.find(',');
    const auto start = to_number(extent.substr(0, comma));
    const auto length = to_number(extent.substr(comma + 1));
    if (extent == "-") {
      slice.extents.emplace_back(0, kWholeAxis);
    } else if (comma != std::string_view::npos && start && length) {
      slice.extents.emplace_back(*start, *length);
    } else {
      reject("'{}' is no slice of a variable", text);
    }
  }
  return slice;
}

std::string Slice::key(std::string_view name) const {
  std::string key(1, '\0');
  for (const char letter : name) {
    key += letter;
    if (letter == '\0' || letter == '\xFF') key += static_cast<char>(~letter);
  }
  key += {'\0', '\1', static_cast<char>(extents.empty() ? 0 : 1)};
  if (!extents.empty()) key += static_cast<char>(extents.size());
  for (const auto& [start, length] : extents) {
    append_ordered(key, start);
    append_ordered(key, length);
  }
  return key;
}

Shape Slice::shape_in(const Shape& whole) const {
  if (std::ssize(extents) != whole.rank())
    reject("a slice of {} axes is not within the shape {}", extents.size(), whole);
  Shape shape;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const auto [start, given] = extents[axis];
    const std::int64_t length = given == kWholeAxis ? whole[axis] : given;
    if (start < 0 || length < 0 || start > whole[axis] - length)
      reject("a slice of {} from {} is not within the shape {}", length, start, whole);
    shape.push_back(length);
  }
  return shape;
}

Tensor Slice::cut_from(const Tensor& whole) const {
  Tensor part = Tensor::allocate(whole.dtype(), shape_in(whole.shape()));
  for_each_row(*this, whole, part,
               [](const char* from, char* to, size_t bytes) { std::memcpy(to, from, bytes); });
  return part;
}

void Slice::paste(const Tensor& part, Tensor& whole) const {
  if (const TensorType type{whole.dtype(), shape_in(whole.shape())}; part.type() != type)
    reject("a slice is {}, and should be {}", part.type(), type);
  for_each_row(*this, whole, part,
               [](char* to, const char* from, size_t bytes) { std::memcpy(to, from, bytes); });
}

}  // namespace placelab
