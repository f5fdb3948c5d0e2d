// Internal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/placement/target.h"

namespace placelab {

enum class ReasonCode : std::uint8_t {
  unplaced,
  requested,
  default_device,
  no_kernel,
  caller,
  follows_input,
  follows_consumers,
  resource,
  colocated,
  colocated_no_kernel,
  soft_missing_device,
  soft_no_kernel,
  soft_conflict,
  argument,
  result,
  kept,
  small_op,
  cost,
  memory,
  stayed,
  kernel_priority,
  host_only,
  unknown_op,
  enclosed,
};

std::string_view to_string(ReasonCode code);

/// Kept small, since few reasons are ever read.
struct Reason {
  ReasonCode code = ReasonCode::unplaced;
  NodeId cause = kNoNode;
};

/// Why a node that nothing but its own request and kernels constrains is on `device`.
ReasonCode own_reason(const Target& target, const DeviceName& request, const Support& support,
                      DeviceId device);

/// The sentence for a reason. `cause` is null where the code needs none.
std::string reason_text(ReasonCode code, const Node& node, const Node* cause, const Target& target,
                        DeviceId device);

}  // namespace placelab
