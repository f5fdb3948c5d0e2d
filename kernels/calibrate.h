// Internal.
#pragma once

#include <functional>
#include <string_view>

#include "core/cost/profile.h"
#include "core/runtime/devices.h"

namespace placelab {

struct Calibration {
  /// Below 1, sizes and times shrink. The figures are then of no use but to test this code.
  double scale = 1;
  /// Called before each pass of measurements.
  std::function<void(std::string_view what)> progress = [](std::string_view) {};
};

/// Times the runtime's own kernels on the CPU. It takes some seconds, and wants a quiet machine.
CpuProfile calibrate_cpu(const Calibration& how);

/// Adds the first GPU of `devices`, which has `sms` multiprocessors, and its links to `profile`.
void calibrate_gpu(const Devices& devices, int sms, const Calibration& how, Profile& profile);

}  // namespace placelab
