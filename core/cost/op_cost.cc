#include "core/cost/op_cost.h"

#include <cmath>
#include <unordered_map>

namespace placelab {
namespace {

constexpr double kSumScratchBytes = 64 << 10;

struct Row {
  Family family;
  bool in_place = false;
  bool reads_indices = false;
};

Row row_of(std::string_view op) {
  static const auto table = [] {
    std::unordered_map<std::string_view, Row> rows;
    const auto add = [&](Row row, std::initializer_list<std::string_view> ops) {
      for (const std::string_view name : ops) rows.emplace(name, row);
    };
    add({Family::free},
        {"Const", "NoOp", "Shape", "Assert", "VarHandleOp", "ReadVariableOp", "AssignVariableOp"});
    add({Family::view}, {"Identity"});
    add({.family = Family::view, .reads_indices = true}, {"Reshape"});
    add({.family = Family::streaming, .reads_indices = true},
        {"StridedSlice", "Transpose", "Sum", "Mean", "Fill"});
    add({Family::streaming, true, true}, {"TensorScatterUpdate"});
    add({Family::streaming, true}, {"Square", "Neg", "Relu", "AddV2", "Sub", "Mul", "Maximum"});
    add({Family::divide, true}, {"Sqrt", "RealDiv"});
    add({Family::transcendental, true}, {"Exp", "Log", "Tanh"});
    add({Family::transcendental}, {"RandomStandardNormal"});
    add({Family::matmul}, {"MatMul"});
    return rows;
  }();
  const auto found = table.find(op);
  return found == table.end() ? Row{Family::streaming} : found->second;
}

double dim(const Shape& shape, int axis) {
  return axis < shape.rank() && shape[axis] >= 0 ? static_cast<double>(shape[axis]) : 1;
}

double assumed_elements(const Shape& shape) {
  double count = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) count *= dim(shape, axis);
  return count;
}

// Whether a reduction is known to be over the last axes.
bool sums_rows(const Operands& operands) {
  if (!operands.values[1].has_value()) return false;
  const int rank = operands.types[0].shape.rank();
  const std::vector<std::int64_t> axes = operands.values[1].to_indices();
  return std::all_of(axes.begin(), axes.end(), [&](std::int64_t axis) {
    return (axis < 0 ? -axis : rank - axis) <= std::ssize(axes);
  });
}

// cuBLAS cuts the result into tiles and gives each SM one at a time, so both the tiles at the edges
// and the last wave are paid for in full. It picks the tile size that is fastest.
double tiled_us(const Product& p, double gflops, const GpuProfile& gpu) {
  const auto with_tile = [&](double rows, double columns, double efficiency) {
    const double tiles = p.batch * std::ceil(p.m / rows) * std::ceil(p.n / columns);
    const double slots = std::ceil(tiles / gpu.sms) * gpu.sms;
    return slots * 2 * rows * columns * (p.k + gpu.tile_setup_k) / (1e3 * gflops * efficiency);
  };
  return std::min({with_tile(128, 128, 1), with_tile(128, 64, gpu.half_tile_efficiency),
                   with_tile(64, 128, gpu.half_tile_efficiency),
                   with_tile(64, 64, gpu.quarter_tile_efficiency)});
}

}  // namespace

double assumed_bytes(const TensorType& type) {
  return type.dtype == DType::resource ? 0 : assumed_elements(type.shape) * size_of(type.dtype);
}

OpCost product_cost(const Product& p, DType dtype) {
  const double elements = p.batch * (p.m * p.k + p.k * p.n + p.m * p.n);
  return {Family::matmul, dtype, elements * size_of(dtype), elements, p};
}

OpCost op_cost(const Node& node, const Operands& operands, std::span<const TensorType> outputs) {
  const std::span<const TensorType> inputs = operands.types;
  const Row row = row_of(node.op.view());
  if (row.family == Family::free || row.family == Family::view)
    return {.family = row.family, .launches = 0, .reads_indices = row.reads_indices};
  if (row.family == Family::matmul) {
    const double k = dim(inputs[0].shape, node.attrs.get_or("transpose_a", false) ? 0 : 1);
    return product_cost({1, dim(outputs[0].shape, 0), k, dim(outputs[0].shape, 1)},
                        inputs[0].dtype);
  }
  OpCost cost{.family = row.family, .in_place = row.in_place, .reads_indices = row.reads_indices};
  const auto touch = [&](const TensorType& type) {
    cost.bytes += assumed_bytes(type);
    if (assumed_elements(type.shape) < cost.elements) return;
    cost.elements = assumed_elements(type.shape);
    cost.dtype = type.dtype;
  };
  if (node.op == "StridedSlice") {
    for (int i = 0; i < 2; ++i) touch(outputs[0]);
  } else if (node.op == "TensorScatterUpdate") {
    for (int i = 0; i < 2; ++i) touch(inputs[2]);
  } else if (node.op == "AssignAddVariableOp" || node.op == "AssignSubVariableOp") {
    for (int i = 0; i < 3; ++i) touch(inputs[1]);
  } else {
    for (const TensorType& type : node.op == "ZerosLike" ? inputs.first(0) : inputs) touch(type);
    for (const TensorType& type : outputs) touch(type);
  }
  if (node.op == "Mean") cost.launches = 3;
  if (node.op == "Sum" || node.op == "Mean") {
    // float16 is widened first, and a sum of other than rows is transposed first.
    const bool half = cost.dtype == DType::float16;
    const int copies =
        (half ? 1 : 0) + (assumed_elements(outputs[0].shape) > 1 && !sums_rows(operands) ? 1 : 0);
    cost.temporary_bytes = (half ? 2 : 1) * (copies * assumed_bytes(inputs[0]) +
                                             (half ? assumed_bytes(outputs[0]) : 0)) +
                           kSumScratchBytes;
  }
  // The CPU draws each value with a scalar generator, a logarithm and a sine.
  if (node.op == "RandomStandardNormal") cost.elements *= 25;
  return cost;
}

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

double gpu_time_us(const OpCost& cost, const GpuProfile& gpu) {
  const double floor_us = cost.launches * gpu.kernel_us;
  const double memory_us = cost.bytes / (1e3 * gpu.gb_per_s);
  if (cost.family != Family::matmul) {
    // Only float64 arithmetic can be slower than memory: about 20 operations for each result.
    const bool slow = cost.dtype == DType::float64 && cost.family != Family::streaming;
    return floor_us +
           std::max(memory_us, slow ? 20 * cost.elements / (1e3 * gpu.float64_gflops) : 0);
  }
  const double gflops = cost.dtype == DType::float16   ? gpu.float16_gflops
                        : cost.dtype == DType::float64 ? gpu.float64_gflops
                                                       : gpu.float32_gflops;
  const double compute_us = tiled_us(cost.product, gflops, gpu);
  // A multiprocessor waits for some of its reads, and for none of its writes.
  const Product& p = cost.product;
  const double reads_us = p.batch * p.k * (p.m + p.n) * size_of(cost.dtype) / (1e3 * gpu.gb_per_s);
  const double cool_us = std::max(compute_us + gpu.unhidden_share * reads_us, memory_us);
  // A long product meets the card's power limit, and its clock drops.
  return floor_us + cool_us + gpu.throttle * std::max(0.0, cool_us - gpu.burst_us);
}

}  // namespace placelab
