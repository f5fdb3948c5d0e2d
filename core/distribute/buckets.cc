#include "core/distribute/buckets.h"

#include <map>

namespace placelab {
namespace {

// MPI has no float16, which therefore travels as float32.
DType wire_type(DType dtype) { return dtype == DType::float16 ? DType::float32 : dtype; }

// Calls `copy(own, wire)` with the elements of `tensor`, and those of `bucket` from `offset` on.
template <class Copy>
void with_elements(const Tensor& tensor, const Tensor& bucket, std::int64_t offset,
                   const Copy& copy) {
  visit_dtype(tensor.dtype(), [&]<class T>(T) {
    T* own = tensor.data<T>();
    Wide<T>* wire = bucket.data<Wide<T>>() + offset;
    for (std::int64_t i = 0, count = tensor.size(); i < count; ++i) copy(own[i], wire[i]);
  });
}

}  // namespace

Buckets::Buckets(const std::vector<Tensor>& tensors) {
  std::map<DType, size_t> shared;
  for (size_t i = 0; i < tensors.size(); ++i) {
    types_.push_back(tensors[i].type());
    const size_t index =
        tensors[i].bytes() >= kSmallBytes
            ? buckets_.size()
            : shared.try_emplace(wire_type(tensors[i].dtype()), buckets_.size()).first->second;
    if (index == buckets_.size()) buckets_.emplace_back();
    buckets_[index].members.push_back(i);
  }
  for (auto& [members, part, sum] : buckets_) {
    const Tensor& first = tensors[members[0]];
    if (members.size() == 1 && first.dtype() == wire_type(first.dtype())) {
      part = first.to_host();
      sum = Tensor::allocate(first.dtype(), first.shape());
      continue;
    }
    std::int64_t size = 0;
    for (const size_t i : members) size += tensors[i].size();
    part = sum = Tensor::allocate(wire_type(first.dtype()), {size});
    std::int64_t offset = 0;
    for (const size_t i : members) {
      with_elements(tensors[i].to_host(), part, offset,
                    []<class Wire>(auto own, Wire& wire) { wire = static_cast<Wire>(own); });
      offset += tensors[i].size();
    }
  }
}

std::vector<Tensor> Buckets::all_reduce(Workers& workers) {
  for (Bucket& bucket : buckets_) workers.all_reduce(bucket.part, bucket.sum);
  std::vector<Tensor> sums(types_.size());
  for (const auto& [members, part, sum] : buckets_) {
    if (part.data() != sum.data()) {
      sums[members[0]] = sum;
      continue;
    }
    std::int64_t offset = 0;
    for (const size_t i : members) {
      sums[i] = Tensor::allocate(types_[i].dtype, types_[i].shape);
      with_elements(sums[i], sum, offset,
                    []<class Own>(Own& own, auto wire) { own = static_cast<Own>(wire); });
      offset += sums[i].size();
    }
  }
  return sums;
}

}  // namespace placelab
