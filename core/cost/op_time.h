// Internal. How long an op's work takes on the CPU.
#pragma once

#include "core/cost/profile.h"
#include "core/ops/work.h"

namespace placelab {

/// What the executor itself spends on an op, on any device.
double host_overhead_us(const OpCost& cost, const CpuProfile& cpu);
/// That overhead included.
double cpu_time_us(const OpCost& cost, const CpuProfile& cpu);
/// For an op in a fused pass. `cost` has only its bytes from memory, of `all_bytes`.
double fused_time_us(const OpCost& cost, double all_bytes, const CpuProfile& cpu);

}  // namespace placelab
