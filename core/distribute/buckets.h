// Internal.
#pragma once

#include <vector>

#include "core/distribute/workers.h"

namespace placelab {

/// Tensors made ready for an all-reduce between processes. Each call has a latency, so the small
/// ones of a type travel together in one buffer. A large one travels alone, and is not copied.
class Buckets {
 public:
  static constexpr std::int64_t kSmallBytes = 256 << 10;

  /// Brings the tensors to the host, and takes all the memory that the transfers will need.
  explicit Buckets(const std::vector<Tensor>& tensors);

  /// The sums, on the host and in the order given. Call it once.
  std::vector<Tensor> all_reduce(Workers& workers);

 private:
  struct Bucket {
    std::vector<size_t> members;
    Tensor part;
    Tensor sum;
  };

  std::vector<TensorType> types_;
  std::vector<Bucket> buckets_;
};

}  // namespace placelab
