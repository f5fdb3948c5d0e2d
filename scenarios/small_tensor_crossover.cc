#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(small_tensor_crossover, why_not_on_gpu, "sqrt of a fed tensor, from small to large.") {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {Shape::kUnknown}, "x");
  const Output y = g.sqrt(x, "y");

  const Devices devices = s.devices(1);
  Session session(g, devices);
  bool some_on_cpu = false;
  for (const std::int64_t size : {1, 64, 1 << 20}) {
    const Ran ran = s.run(size == 1 ? "One element" : "", session, {y},
                          {{x, Tensor::filled(DType::float32, {size}, 4)}});
    s.expect_values(ran.value(), std::vector<double>(size, 2));
    s.expect_copies(ran, {fmt::format("x:0 CPU:0>GPU:0 {}", 4 * size),
                          fmt::format("y:0 GPU:0>CPU:0 {}", 4 * size)});
    some_on_cpu = some_on_cpu || ran.op("y").is_on("CPU");
  }

  // A T4's link is slower than the host's memory, so only data that starts there has a crossover.
  Session improved(g, devices, {.policy = Policy::cost});
  Eager eager(devices);
  std::int64_t crossover = 0;
  bool fed_stays_on_cpu = true;
  for (std::int64_t size = 1; size <= 1 << 22; size *= 4) {
    const Tensor fours = Tensor::filled(DType::float32, {size}, 4);
    const Ran fed =
        s.run(size == 1 ? "One element, under the cost policy" : "", improved, {y}, {{x, fours}});
    fed_stays_on_cpu = fed_stays_on_cpu && fed.op("y").is_on("CPU");
    const Ran resident = s.run("", improved, {y}, {{x, eager.constant(fours).tensor()}});
    for (const Ran* step : {&fed, &resident})
      s.expect_values(step->value(), std::vector<double>(size, 2));
    if (crossover == 0 && resident.op("y").is_on("GPU")) crossover = size;
    s.check(resident.op("y").is_on("GPU") == (crossover > 0), "the device flips once");
    const StepEstimate estimate = improved.estimate({y}, {{x, eager.constant(fours).tensor()}});
    s.check(estimate.time_us == std::min(estimate.cpu_time_us, estimate.tensorflow_time_us),
            "it flips where the modelled times cross");
  }
  s.check(crossover > 1, "there is a crossover");

  s.judge({"Small tensors stay on the CPU, to save the copy.", Verdict::holds_under_cost_policy,
           verdict(some_on_cpu, fed_stays_on_cpu),
           fmt::format(
               "TensorFlow's placer sees no sizes: even one element went to the GPU and back. "
               "Modelled for a T4, "
               "the cost policy kept a tensor from the host on the CPU at every size, since the "
               "copies cost more "
               "than the root. For one that starts on the GPU, the device flipped at {} elements.",
               crossover)});
}

}  // namespace placelab::scenarios
