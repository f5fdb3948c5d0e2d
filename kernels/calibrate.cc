#include "kernels/calibrate.h"

#include <chrono>
#include <cmath>

#include "core/cost/kernel_time.h"
#include "core/runtime/session.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cpu/parallel.h"
#include "kernels/local_devices.h"

namespace placelab {
namespace {

using std::int64_t;
using Build = std::function<Output(GraphBuilder&, const Output&)>;

constexpr int kChain = 100;
constexpr int kPasses = 4;

Build op(const char* name, int times = 1) {
  return [=](GraphBuilder& g, const Output& x) {
    Output y = x;
    for (int i = 0; i < times; ++i) y = g.apply(name, {y});
    return y;
  };
}

Output square_product(GraphBuilder& g, const Output& x) { return g.matmul(x, x); }

// Times steps on one device, with the input there already and the result left there.
class Stopwatch {
 public:
  Stopwatch(Devices devices, int device, const Calibration& how)
      : devices_(std::move(devices)), device_(device), how_(how) {}

  // A machine's speed drifts over seconds, so the whole series of measurements is made several
  // times. Each then gives the median of its samples from all passes so far.
  void start_pass() { next_ = 0; }

  double time_us(const std::function<void()>& work) {
    using Clock = std::chrono::steady_clock;
    const auto batch_us = [&](int64_t runs) {
      const auto start = Clock::now();
      for (int64_t i = 0; i < runs; ++i) work();
      return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
    };
    int64_t runs = 1;
    while (batch_us(runs) < 3000 * how_.scale) runs *= 2;  // This also warms up.
    if (next_ == samples_.size()) samples_.emplace_back();
    std::vector<double>& samples = samples_[next_++];
    for (int i = 0; i < 2; ++i) samples.push_back(batch_us(runs) / static_cast<double>(runs));
    std::sort(samples.begin(), samples.end());
    return samples[(samples.size() - 1) / 2];
  }

  double step_us(const Build& build, DType dtype, const Shape& shape, bool fuse = true) {
    GraphBuilder g;
    const Output x = g.placeholder(dtype, shape);
    const Outputs y = {build(g, x)};
    Session session(g, devices_, {.fuse = fuse});
    const Feeds feeds = {{x, Tensor::filled(dtype, shape, 1).to(devices_.memory(device_))}};
    return time_us([&] { session.run(y, feeds, {.fetch_to_host = false}); });
  }

  // What a step takes beyond `overhead_us`. Noise must not make that nothing.
  double work_us(const Build& build, DType dtype, const Shape& shape, double overhead_us,
                 bool fuse = true) {
    const double whole = step_us(build, dtype, shape, fuse);
    return std::max(whole - overhead_us, whole / 20);
  }

  int64_t scaled(double size) const {
    return std::max<int64_t>(16, std::llround(size * how_.scale));
  }

 private:
  Devices devices_;
  int device_;
  const Calibration& how_;
  std::vector<std::vector<double>> samples_;
  size_t next_ = 0;
};

double flops_of(int64_t size) { return 2 * std::pow(size, 3); }

CpuProfile measure_cpu(Stopwatch& watch) {
  CpuProfile cpu{{cpu_description(), "measured"}};
  const auto memory_bytes = static_cast<double>(Memory::host().capacity_bytes());
  cpu.capacity_gb = memory_bytes / 1e9;
  cpu.threads = thread_count();

  const double overhead_us = watch.step_us(op("Neg"), DType::float32, {1});
  cpu.op_us =
      watch.work_us(op("Neg", kChain + 1), DType::float32, {1}, overhead_us, false) / kChain;
  cpu.step_us = std::max(0.0, overhead_us - cpu.op_us);
  cpu.fork_us = watch.time_us([] { parallel_for(thread_count(), 1, [](int64_t, int64_t) {}); });

  const Build reshapes_and_slices = [](GraphBuilder& g, const Output& x) {
    const Output zero = g.indices({0});
    const Output one = g.indices({1});
    Output y = x;
    for (int i = 0; i < kChain / 2; ++i) y = g.strided_slice(g.reshape(y, one), zero, one, one);
    return y;
  };
  cpu.index_op_us = watch.work_us(reshapes_and_slices, DType::float32, {1}, overhead_us) / kChain;

  constexpr int64_t kInCache = 1 << 13;
  const auto element_ns = [&](const char* name, DType dtype) {
    return 1e3 * watch.work_us(op(name), dtype, {kInCache}, overhead_us) / kInCache;
  };
  cpu.divide32_ns = element_ns("Sqrt", DType::float32);
  cpu.divide64_ns = element_ns("Sqrt", DType::float64);
  cpu.transcendental_ns = element_ns("Exp", DType::float32);
  cpu.half_ns = element_ns("Neg", DType::float16);

  // Two threads that share a core's divider are no faster than one.
  const int64_t shared = 2 * kGrain * thread_count();
  const double speedup = 1e-3 * cpu.divide64_ns * static_cast<double>(shared) /
                         watch.work_us(op("Sqrt"), DType::float64, {shared}, overhead_us);
  cpu.thread_efficiency = std::clamp((speedup - 1) / std::max(cpu.threads - 1, 1.0), 0.0, 1.0);

  for (int64_t size = 3 << 8;
       size <= std::max<int64_t>(3 << 8, watch.scaled(std::min(0x3p24, memory_bytes / 64)));
       size *= 2) {
    const double bytes = 8 * static_cast<double>(size);
    cpu.gb_per_s.points.push_back(
        {bytes, bytes / watch.work_us(op("Neg"), DType::float32, {size}, overhead_us) / 1e3});
  }

  const auto gflops = [&](DType dtype, int64_t size) {
    return flops_of(size) / watch.work_us(square_product, dtype, {size, size}, overhead_us) / 1e3;
  };
  // 4, 6, 8, 12, ...: a BLAS has its good sizes and its bad ones.
  for (int64_t size = 4; size <= watch.scaled(1536); size += size / (size % 3 == 0 ? 3 : 2)) {
    cpu.float32_gflops.points.push_back({flops_of(size), gflops(DType::float32, size)});
    cpu.float64_gflops.points.push_back({flops_of(size), gflops(DType::float64, size)});
  }
  cpu.integer_gflops = gflops(DType::int32, watch.scaled(192));
  return cpu;
}

void measure_gpu(Stopwatch& watch, const Devices& devices, DeviceId first, int sms,
                 Profile& profile) {
  Memory& memory = devices.memory(first);
  // How tiles behave takes hundreds of shapes to fit, so that part is borrowed.
  GpuProfile& gpu = profile.gpu.emplace(load_profile("h100").gpu.value());
  gpu.name = devices[first].description();
  gpu.source = "measured; what is assumed is the built-in H100's";
  gpu.assumed = {"half_tile_efficiency",
                 "quarter_tile_efficiency",
                 "tile_setup_k",
                 "unhidden_share",
                 "burst_us",
                 "throttle",
                 "kernel_us"};
  gpu.capacity_gb = static_cast<double>(memory.capacity_bytes()) / 1e9;
  gpu.sms = sms;
  gpu.throttle = 0;

  const double overhead_us = watch.step_us(op("Neg"), DType::float32, {1});
  gpu.launch_us = watch.work_us(op("Neg", kChain + 1), DType::float32, {1}, overhead_us) / kChain;
  gpu.kernel_us = std::min(gpu.kernel_us, gpu.launch_us);
  const int64_t size = watch.scaled(std::min(0x1p27, gpu.capacity_gb * 1e9 / 32));
  gpu.gb_per_s = 8 * static_cast<double>(size) /
                 watch.work_us(op("Neg"), DType::float32, {size}, overhead_us) / 1e3;

  const int64_t side = watch.scaled(4096);
  const auto n = static_cast<double>(side);
  for (const auto& [dtype, rate] : {std::pair(DType::float16, &gpu.float16_gflops),
                                    {DType::float32, &gpu.float32_gflops},
                                    {DType::float64, &gpu.float64_gflops}}) {
    // The rate at which the model gives the measured time. That time is nearly all compute.
    const double measured_us = watch.work_us(square_product, dtype, {side, side}, overhead_us);
    for (int round = 0; round < 3; ++round) {
      Card card = card_of(profile);
      card.tf32_gflops = 0;
      *rate *= kernel_us(product_cost({1, n, n, n}, dtype), card, false) / measured_us;
    }
  }

  const auto copy_us = [&](const Tensor& tensor, DeviceId to) {
    return watch.time_us([&] {
      tensor.to(devices.memory(to));
      devices[to].synchronize();
    });
  };
  const Tensor large = Tensor::filled(DType::float32, {size / 4}, 1);
  const Tensor resident = large.to(memory);
  const auto gb_per_s = [&](const Tensor& tensor, DeviceId to) {
    return static_cast<double>(tensor.bytes()) / copy_us(tensor, to) / 1e3;
  };
  LinkProfile& link =
      profile.link = {{"host link", "measured from ordinary memory, so staging is in the rates"}};
  link.latency_us = copy_us(Tensor::scalar(1.F).to(memory), 0);
  link.upload_gb_per_s = gb_per_s(large, first);
  link.download_gb_per_s = gb_per_s(resident, 0);
  link.staging_gb_per_s = 1e6;
  const bool has_peer = first + 1 < devices.size();
  link.peer_gb_per_s = has_peer ? gb_per_s(resident, first + 1) : link.upload_gb_per_s;
  if (!has_peer) link.assumed = {"peer_gb_per_s"};
}

void in_passes(Stopwatch& watch, const Calibration& how, std::string_view device,
               const std::function<void()>& measure) {
  for (int pass = 1; pass <= kPasses; ++pass) {
    how.progress(fmt::format("the {}, pass {} of {}", device, pass, kPasses));
    watch.start_pass();
    measure();
  }
}

}  // namespace

CpuProfile calibrate_cpu(const Calibration& how) {
  Stopwatch watch(local_devices({.cuda_gpus = 0}), 0, how);
  CpuProfile cpu;
  in_passes(watch, how, "CPU", [&] { cpu = measure_cpu(watch); });
  return cpu;
}

void calibrate_gpu(const Devices& devices, int sms, const Calibration& how, Profile& profile) {
  const DeviceId first = devices.target().matching({.type = Symbol("GPU")}).at(0);
  Stopwatch watch(devices, first, how);
  in_passes(watch, how, "GPU", [&] { measure_gpu(watch, devices, first, sms, profile); });
}

}  // namespace placelab
