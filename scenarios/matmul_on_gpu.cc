#include "core/cost/kernel_time.h"
#include "core/cost/op_time.h"
#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {
namespace {

std::vector<double> product_in_float64(const Tensor& left, const Tensor& right) {
  const std::vector<double> a = left.to_doubles();
  const std::vector<double> b = right.to_doubles();
  const std::int64_t size = left.shape()[0];
  std::vector<double> c(a.size());
  for (std::int64_t i = 0; i < size; ++i) {
    for (std::int64_t k = 0; k < size; ++k) {
      for (std::int64_t j = 0; j < size; ++j) c[i * size + j] += a[i * size + k] * b[k * size + j];
    }
  }
  return c;
}

}  // namespace

SCENARIO(matmul_on_gpu, which_ops,
         "Eager. Two random 1024×1024 float32 matrices, multiplied on GPU:0.") {
  constexpr int kSize = 1024;
  Eager eager(s.devices(1));
  EagerTensor a;
  EagerTensor b;
  const Ran ran = s.run("The step", eager, [&] {
    const Scope gpu = eager.device("/GPU:0");
    const EagerTensor dims = eager.indices({kSize, kSize});
    a = eager.random_normal(dims, DType::float32, 1, "a");
    b = eager.random_normal(dims, DType::float32, 2, "b");
    return eager.matmul(a, b, "c");
  });
  s.expect_placed(ran.op("c"), "GPU:0", "requested");
  s.expect_copies(ran, {"c:0 GPU:0>CPU:0 4194304"});
  // The values are near 32. TF32 would be off by about 0.01.
  s.expect_values(ran.value(), product_in_float64(eager.fetch(a), eager.fetch(b)), 1e-3);

  const Card t4 = session_card("t4");
  const auto gain = [&](double size) {
    const OpCost cost = product_cost({1, size, size, size}, DType::float32);
    return cpu_time_us(cost, t4.cpu) / (bare_launch_us(cost, t4) + kernel_us(cost, t4, false));
  };
  s.judge(
      {"Large products gain from the GPU, and small ones may not.", Verdict::holds,
       verdict(gain(kSize) > 1 && gain(16) < 1),
       fmt::format(
           "The result matches float64. Modelled, a T4 is {:.1f} times as fast as the reference "
           "host at 1024×1024, and {:.0f} times as slow at 16×16. The matmul sweep has the "
           "crossover.",
           gain(kSize), 1 / gain(16))});
}

}  // namespace placelab::scenarios
