#include "core/graph/tensor.h"

#include "core/graph/error.h"

namespace placelab {

Tensor Tensor::allocate(DType dtype, const Shape& shape, Memory& memory) {
  Tensor tensor;
  tensor.type_ = {dtype, shape};
  tensor.size_ = shape.elements();
  const int width = size_of(dtype);
  if (width == 0) reject_dtype(dtype);
  if (tensor.size_ < 0) reject("a tensor needs a fully known shape, not {}", shape);
  // No element is wider than 16 bytes, so only a huge tensor needs the check for overflow.
  tensor.buffer_ =
      memory.allocate(tensor.size_ < INT64_MAX / 16 ? tensor.size_ * width : *tensor.type_.bytes());
  return tensor;
}

Tensor Tensor::borrow(DType dtype, const Shape& shape, Buffer& lent) {
  Tensor tensor;
  tensor.type_ = {dtype, shape};
  tensor.size_ = shape.elements();
  tensor.buffer_ = BufferRef(&lent);
  return tensor;
}

Tensor Tensor::filled(DType dtype, const Shape& shape, double value) {
  return visit_dtype(dtype, [&]<class T>(T) {
    Tensor tensor = allocate(dtype, shape);
    std::fill_n(tensor.data<T>(), tensor.size(), convert<T>(value));
    return tensor;
  });
}

Tensor Tensor::copied_to(Memory& target) const {
  Tensor copy = allocate(dtype(), shape(), target);
  if (size_ == 0) return copy;
  if (on_host()) {
    target.upload(data(), copy.buffer(), bytes());
  } else if (copy.on_host()) {
    memory().download(buffer(), copy.data(), bytes());
  } else if (!memory().send(buffer(), copy.buffer(), bytes())) {
    target.upload(to_host().data(), copy.buffer(), bytes());
  }
  return copy;
}

std::vector<double> Tensor::to_doubles() const {
  const Tensor host = to_host();
  return visit_dtype(dtype(), [&]<class T>(T) {
    std::vector<double> doubles;
    doubles.reserve(size_);
    for (const T value : host.values<T>()) doubles.push_back(convert<double>(value));
    return doubles;
  });
}

std::vector<std::int64_t> Tensor::to_indices() const {
  const auto widen = [](auto span) { return std::vector<std::int64_t>(span.begin(), span.end()); };
  if (dtype() == DType::int32) return widen(values<std::int32_t>());
  if (dtype() == DType::int64) return widen(values<std::int64_t>());
  reject("expected int32 or int64 indices, found {}", type_);
}

void Tensor::check_count(size_t count) const {
  if (std::cmp_not_equal(count, size_)) {
    reject("shape {} holds {} values, but {} were given", shape(), size_, count);
  }
}

void Tensor::check_host_values(DType wanted) const {
  if (!has_value()) reject("this tensor has no value: it came from an op without outputs");
  if (wanted != dtype()) reject("asked for {} values of a {} tensor", wanted, dtype());
  if (!on_host()) reject("this tensor is on {}. Call to_host() first.", memory().name());
}

}  // namespace placelab
