// Internal. Where TensorFlow runs one eager op.
#pragma once

#include <span>

#include "core/placement/reason.h"

namespace placelab {

struct EagerInput {
  TensorType type;
  DeviceId device;
};

struct EagerChoice {
  DeviceId device;
  ReasonCode reason;
  int cause = -1;  ///< The input that decided it.
};

/// `request` is the scope's name. Where other inputs than variables are plays no part.
/// Throws NotFound if no device has a kernel, and InvalidArgument if the request cannot be met.
EagerChoice choose_eager_device(const Node& node, const DeviceName& request,
                                std::span<const EagerInput> inputs, const Target& target, bool soft,
                                bool pin_small_ops);

}  // namespace placelab
