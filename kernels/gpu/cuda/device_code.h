// Internal. The two calls that need nvcc.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/gpu/driver.h"

namespace placelab {

cudaError_t launch_body(const Launch& launch, cudaStream_t stream);

/// As in CUB: with null `scratch` it only sets `scratch_bytes`.
cudaError_t cub_sum_rows(const RowSum& sum, void* scratch, size_t& scratch_bytes,
                         cudaStream_t stream);

}  // namespace placelab
