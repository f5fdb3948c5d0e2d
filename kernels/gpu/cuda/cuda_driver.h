// Internal.
#pragma once

#include "kernels/gpu/driver.h"

namespace placelab {

/// The card that the CUDA runtime numbers `ordinal`. Its calls make that card the thread's current.
std::unique_ptr<Driver> make_cuda_driver(int ordinal);

}  // namespace placelab
