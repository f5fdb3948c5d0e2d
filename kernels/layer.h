// Internal.
#pragma once

#include "core/passes/folded.h"
#include "kernels/backend.h"

namespace placelab {

/// One node's convolution, with whatever has been folded into it. It prepares its filter once, and
/// again only when it is given another. Thread-safe.
class Layer {
 public:
  Layer(const Node& node, const NodeState& state);

  /// `x` is as `sliding` says, and `filter` is [rows, columns, channels of a group, features].
  Tensor apply(const Call& call, const Sliding& sliding, const Tensor& x, const Tensor& filter,
               const Shape& result);

 private:
  struct Prepared {
    Tensor given;  // While this is held, nothing writes to it, and no other filter has its address.
    std::unique_ptr<PackedFilter> packed;
    Tensor plain;  // Otherwise: as Backend::convolve takes it.
    Tensor bias;
  };

  std::shared_ptr<const Prepared> prepare(Backend& device, const Tensor& filter);
  Tensor allocate(Backend& device, const Shape& shape) const;
  Tensor finish(const Call& call, const Tensor& bias, Tensor y) const;

  Folded folded_;
  std::shared_ptr<std::atomic<std::int64_t>> lane_size_;  // Its largest result so far.
  std::mutex mutex_;
  std::shared_ptr<const Prepared> prepared_;
};

}  // namespace placelab
