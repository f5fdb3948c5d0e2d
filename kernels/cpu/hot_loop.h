// Internal.
#pragma once

#include "kernels/backend.h"

namespace placelab {

/// Device::finish_loop for a CPU. It takes loops whose shapes stay the same, and whose ops are
/// small elementwise ones, reshapes, single indices into leading axes, and scatters.
bool finish_hot_loop(const HostBlock& condition, const HostBlock& body,
                     const std::vector<bool>& constant, Tensor* slots);

}  // namespace placelab
