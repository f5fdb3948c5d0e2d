#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "core/base/memory.h"
#include "core/graph/shape.h"

namespace placelab {

/// A dense, row-major array in host or GPU memory. It behaves as a value: copies share their
/// data until one is written. Several threads may read one tensor. It may outlive its session.
class Tensor {
 public:
  /// No tensor, as fetched from an op without outputs.
  Tensor() = default;

  template <class T>
  static Tensor of(const Shape& shape, const std::vector<T>& values) {
    Tensor tensor = allocate(dtype_of<T>, shape);
    tensor.check_count(values.size());
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }
  template <class T>
  static Tensor of(const std::vector<T>& values) {
    return of({static_cast<std::int64_t>(values.size())}, values);
  }
  template <class T>
  static Tensor of(std::initializer_list<T> values) {
    return of(std::vector<T>(values));
  }
  template <class T>
  static Tensor scalar(T value) {
    return of<T>({}, {value});
  }
  /// Every element is `value`, converted to `dtype`.
  static Tensor filled(DType dtype, const Shape& shape, double value);

  bool has_value() const { return buffer_.get() != nullptr; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  const TensorType& type() const { return type_; }
  std::int64_t size() const { return size_; }
  std::int64_t bytes() const { return size_ * size_of(dtype()); }
  bool on_host() const { return &memory() == &Memory::host(); }

  /// Waits for the data and copies it, unless it is on the host already.
  Tensor to_host() const { return to(Memory::host()); }

  /// Both throw unless the tensor is on the host and holds T. The span lives as long as the data.
  /// Do not write through one once the tensor has been copied or fed: the copy shares the data.
  template <class T>
  std::span<const T> values() const {
    check_host_values(dtype_of<T>);
    return {data<T>(), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<T> mutable_values() {
    check_host_values(dtype_of<T>);
    if (!buffer_.unique()) *this = copied_to(Memory::host());
    return {data<T>(), static_cast<size_t>(size_)};
  }
  /// The elements of a tensor of any type, on any device, converted.
  std::vector<double> to_doubles() const;

  // The rest is internal.

  /// Uninitialised. Throws for a partly known shape, and when there is no room.
  static Tensor allocate(DType dtype, const Shape& shape, Memory& memory = Memory::host());
  /// `lent` is a borrowed buffer with room for the shape.
  static Tensor borrow(DType dtype, const Shape& shape, Buffer& lent);
  /// Becomes `size` elements of `whole` from `first` on, which must be 0 unless that is borrowed.
  /// `shape` must have that many.
  void view(const Tensor& whole, std::int64_t first, const Shape& shape, std::int64_t size) {
    type_.dtype = whole.dtype();
    type_.shape = shape;
    size_ = size;
    offset_ = whole.offset_ + (first == 0 ? 0 : first * size_of(dtype()));
    buffer_ = whole.buffer_;
  }
  /// The same value, in memory that may be held past the end of the step.
  Tensor kept() const { return buffer().borrowed ? copied_to(Memory::host()) : *this; }
  Tensor copied_to(Memory& target) const;
  /// Shares the data if it is in `target` already.
  Tensor to(Memory& target) const { return &memory() == &target ? *this : copied_to(target); }
  /// The elements of an int32 or int64 tensor on the host.
  std::vector<std::int64_t> to_indices() const;
  Memory& memory() const { return has_value() ? *buffer().memory : Memory::host(); }
  Buffer& buffer() const { return *buffer_.get(); }
  /// Lets go of the data. The tensor may then only be assigned to.
  void reset() { buffer_ = {}; }
  bool unique() const { return buffer_.unique(); }
  /// Unchecked, and perhaps a device address.
  template <class T = void>
  T* data() const {
    return static_cast<T*>(static_cast<void*>(static_cast<std::byte*>(buffer().data) + offset_));
  }

 private:
  void check_count(size_t count) const;
  void check_host_values(DType wanted) const;

  TensorType type_;
  std::int64_t size_ = 0;
  std::int64_t offset_ = 0;  // In bytes. Only in a borrowed buffer is it ever more than 0.
  BufferRef buffer_;
};

}  // namespace placelab
