// Internal.
#pragma once

#include "kernels/backend.h"

namespace placelab {

/// Device::fuse for a CPU, which must outlive the result.
std::unique_ptr<Fusion> make_fusion(Backend& cpu, std::span<const ElementwiseStep> steps,
                                    const std::vector<bool>& constant);

}  // namespace placelab
