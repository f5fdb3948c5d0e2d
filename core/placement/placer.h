// Internal.
#pragma once

#include "core/placement/placement.h"

namespace placelab {

/// TensorFlow's Placer, run on the nodes of `placement.graph` from `first` to the end, which must
/// have no edges to earlier ones. Appends their assignments and problems. `caller` is preferred to
/// other devices, and is kNoDevice in a session.
void run_placer(Placement& placement, NodeId first, const EdgeOrder& edges, bool soft,
                DeviceId caller);

}  // namespace placelab
