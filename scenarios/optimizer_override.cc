#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(optimizer_override, why_elsewhere,
         "Eager. The 1000×1000 variables a and b are on GPU:0, and their product is asked for on "
         "the CPU.") {
  const Tensor ones = Tensor::filled(DType::float32, {1000, 1000}, 1);
  const std::vector<double> thousands(ones.size(), 1000);

  Eager eager(s.devices(1));
  const Scope gpu = eager.device("/GPU:0");
  const EagerVariable a = eager.variable(eager.constant(ones), "a");
  const EagerVariable b = eager.variable(eager.constant(ones), "b");
  const Ran ran = s.run("As TensorFlow places it", eager, [&] {
    const Scope cpu = eager.device("/CPU:0");
    const EagerTensor left = eager.read(a, "read_a");
    return eager.matmul(left, eager.read(b, "read_b"), "c");
  });
  s.expect_values(ran.value(), thousands);
  s.expect_placed(ran.op("c"), "CPU:0", "requested");
  s.expect_copies(ran, {"read_a:0 GPU:0>CPU:0 4000000", "read_b:0 GPU:0>CPU:0 4000000"});

  s.judge({"An optimizer may overrule the request.", Verdict::is_false,
           verdict(ran.op("c").is_on("GPU")),
           "TensorFlow has none: the product ran on the CPU, after two copies of 4 MB."});
}

}  // namespace placelab::scenarios
