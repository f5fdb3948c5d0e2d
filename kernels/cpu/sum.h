// Internal.
#pragma once

#include "core/graph/tensor.h"
#include "kernels/layout.h"

namespace placelab {

/// Backend::sum on host memory. float32 is summed in float64. The order of the additions does not
/// depend on the number of threads, so neither does the result.
void host_sum(const Tensor& x, const SumLayout& layout, Tensor& y);

}  // namespace placelab
