#include "core/cost/op_time.h"

#include <cmath>

namespace placelab {

double host_overhead_us(const OpCost& cost, const CpuProfile& cpu) {
  return cost.reads_indices ? cpu.index_op_us : cpu.op_us;
}

double cpu_time_us(const OpCost& cost, const CpuProfile& cpu) {
  const double overhead_us = host_overhead_us(cost, cpu);
  if (cost.family == Family::free || cost.family == Family::view) return overhead_us;
  const bool wide = cost.dtype == DType::float64;
  double element_ns = cost.dtype == DType::float16 ? cpu.half_ns : 0;
  if (cost.family == Family::divide) element_ns += wide ? cpu.divide64_ns : cpu.divide32_ns;
  if (cost.family == Family::transcendental) element_ns += (wide ? 2.5 : 1) * cpu.transcendental_ns;
  const double serial_us = cost.elements * element_ns / 1e3;
  if (cost.family == Family::matmul) {
    const double flops = cost.product.flops();
    const double gflops = wide ? cpu.float64_gflops.at(flops)
                          : cost.dtype == DType::int32 || cost.dtype == DType::int64
                              ? cpu.integer_gflops
                              : cpu.float32_gflops.at(flops);
    // float16 is converted on one thread: each element once, where an op does it twice.
    return overhead_us + flops / (1e3 * gflops) + serial_us / 2;
  }
  // As parallel_for does, each thread gets at least 2^15 elements.
  const double threads = std::max(1.0, std::min(cpu.threads, std::floor(cost.elements / 0x1p15)));
  const double compute_us =
      serial_us / (1 + (threads - 1) * cpu.thread_efficiency) + (threads > 1 ? cpu.fork_us : 0);
  return overhead_us + std::max(compute_us, cost.bytes / (1e3 * cpu.gb_per_s.at(cost.bytes)));
}

double fused_time_us(const OpCost& cost, double all_bytes, const CpuProfile& cpu) {
  constexpr double kOverheadShare = 0.15;  // A fused op is one call of a loop.
  constexpr double kBlockBytes = 16 << 10;
  const double threads = std::max(1.0, std::min(cpu.threads, std::floor(cost.elements / 0x1p15)));
  const double cached_us = all_bytes / (1e3 * cpu.gb_per_s.at(kBlockBytes) * threads);
  const double own_us = cpu_time_us(cost, cpu) - cpu.op_us - (threads > 1 ? cpu.fork_us : 0);
  return kOverheadShare * cpu.op_us + std::max(own_us, cached_us);
}

}  // namespace placelab
