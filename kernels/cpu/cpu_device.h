// Internal.
#pragma once

#include <memory>

#include "kernels/backend.h"

namespace placelab {

/// CPU:`id`. All CPU devices share the host's memory and its threads.
std::shared_ptr<Backend> make_cpu_device(int id);

/// The processor's name, the number of threads and the SIMD target.
const std::string& cpu_description();

}  // namespace placelab
