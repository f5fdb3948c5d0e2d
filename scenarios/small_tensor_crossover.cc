#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(small_tensor_crossover, why_not_on_gpu, "sqrt of a fed tensor, from small to large.") {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {Shape::kUnknown}, "x");
  const Output y = g.sqrt(x, "y");

  Session session(g, s.devices(1));
  bool some_on_cpu = false;
  for (const std::int64_t size : {1, 64, 1 << 20}) {
    const Ran ran = s.run(size == 1 ? "One element" : "", session, {y},
                          {{x, Tensor::filled(DType::float32, {size}, 4)}});
    s.expect_values(ran.value(), std::vector<double>(size, 2));
    s.expect_copies(ran, {fmt::format("x:0 CPU:0>GPU:0 {}", 4 * size),
                          fmt::format("y:0 GPU:0>CPU:0 {}", 4 * size)});
    some_on_cpu = some_on_cpu || ran.op("y").is_on("CPU");
  }

  s.judge({"Small tensors stay on the CPU, to save the copy.", Verdict::is_false,
           verdict(some_on_cpu),
           "The placer sees no sizes: even one element went to the GPU and back."});
}

}  // namespace placelab::scenarios
