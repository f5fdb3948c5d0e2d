// Internal.
#pragma once

#include <memory>

#include "kernels/backend.h"
#include "kernels/gpu/driver.h"
#include "kernels/local_devices.h"

namespace placelab {

/// GPU:`id`, on either driver.
std::shared_ptr<Backend> make_gpu_device(int id, std::unique_ptr<Driver> driver,
                                         const DeviceOptions& options);

}  // namespace placelab
