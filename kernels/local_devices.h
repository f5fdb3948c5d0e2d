#pragma once

#include <cstdint>
#include <optional>

#include "core/runtime/devices.h"

namespace placelab {

struct DeviceOptions {
  /// Logical CPUs. They share the host's memory and threads.
  int cpus = 1;
  /// How many CUDA cards to use. By default all usable ones, or none if there are virtual GPUs.
  std::optional<int> cuda_gpus;
  /// Strict GPUs that run on the host, numbered after the cards. They exist only when asked for.
  int virtual_gpus = 0;
  /// Limits each GPU's memory. By default a card's is all used, and a virtual GPU has 2 GiB.
  std::optional<std::int64_t> gpu_bytes;
  /// Lets cuBLAS round float32 products to TF32, as TensorFlow does by default from Ampere on.
  bool allow_tf32 = false;
};

/// This machine's devices. Throws Unavailable, with the cause and what to do, if there are fewer
/// usable cards than `cuda_gpus` asks for.
Devices local_devices(const DeviceOptions& options = {});

}  // namespace placelab
