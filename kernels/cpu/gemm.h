// Internal.
#pragma once

#include <string>

#include "kernels/layout.h"

namespace placelab {

/// Runs `gemm` on host memory, for any number type. float16 is computed in float32.
void host_gemm(const Gemm& gemm);

/// The BLAS in use, with its version and the kernels that it chose.
std::string blas_description();

}  // namespace placelab
