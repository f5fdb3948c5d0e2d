// Internal.
#pragma once

#include <cuda_runtime_api.h>

#include <vector>

#include "kernels/gpu/driver.h"

namespace placelab {

/// NCCL over these cards, on these streams, which must outlive it. Null if this build has no NCCL,
/// or its library cannot be loaded; the caller then uses copies.
std::unique_ptr<Clique> make_nccl_clique(const std::vector<int>& ordinals,
                                         std::vector<cudaStream_t> streams);

}  // namespace placelab
