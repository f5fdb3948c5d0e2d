#include "core/cost/op_time.h"

#include <cmath>

namespace placelab {
namespace {

// cuBLAS cuts the result into tiles and gives each SM one at a time, so both the tiles at the edges
// and the last wave are paid for in full. It picks the tile size that is fastest.
double tiled_us(const Product& p, double gflops, const GpuProfile& gpu) {
  const auto with_tile = [&](double rows, double columns, double efficiency) {
    const double tiles = p.batch * std::ceil(p.m / rows) * std::ceil(p.n / columns);
    const double slots = std::ceil(tiles / gpu.sms) * gpu.sms;
    return slots * 2 * rows * columns * (p.k + gpu.tile_setup_k) / (1e3 * gflops * efficiency);
  };
  // With few tiles and a long inner axis it splits that axis among the SMs, and its tiles are thin.
  const auto padded = [](double size) {
    return size < 64 ? std::ceil(size / 8) * 8 : std::ceil(size / 64) * 64;
  };
  const bool splits = p.k >= 512 && std::min(p.m, p.n) <= 64;
  const double split_us =
      2 * p.batch * padded(p.m) * padded(p.n) * p.k / (1e3 * gflops * gpu.quarter_tile_efficiency);
  return std::min({splits ? split_us : HUGE_VAL, with_tile(128, 128, 1),
                   with_tile(128, 64, gpu.half_tile_efficiency),
                   with_tile(64, 128, gpu.half_tile_efficiency),
                   with_tile(64, 64, gpu.quarter_tile_efficiency)});
}

}  // namespace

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

double gpu_time_us(const OpCost& cost, const GpuProfile& gpu) {
  const double floor_us = cost.launches * gpu.kernel_us;
  const double memory_us = cost.bytes / (1e3 * gpu.gb_per_s);
  if (cost.family != Family::matmul) {
    // Only float64 arithmetic can be slower than memory: about 20 operations for each result.
    const bool slow = cost.dtype == DType::float64 && cost.family != Family::streaming;
    return floor_us +
           std::max(memory_us, slow ? 20 * cost.elements / (1e3 * gpu.float64_gflops) : 0);
  }
  const double gflops = size_of(cost.dtype) <= 2       ? gpu.float16_gflops
                        : cost.dtype == DType::float64 ? gpu.float64_gflops
                                                       : gpu.float32_gflops;
  const double compute_us = tiled_us(cost.product, gflops, gpu);
  // A multiprocessor waits for some of its reads, and for none of its writes.
  const Product& p = cost.product;
  // A convolution's windows overlap, so it reads less than its product would.
  const double reads_us =
      std::min(memory_us, p.batch * p.k * (p.m + p.n) * size_of(cost.dtype) / (1e3 * gpu.gb_per_s));
  const double cool_us = std::max(compute_us + gpu.unhidden_share * reads_us, memory_us);
  // A long product meets the card's power limit, and its clock drops.
  return floor_us + cool_us + gpu.throttle * std::max(0.0, cool_us - gpu.burst_us);
}

}  // namespace placelab
