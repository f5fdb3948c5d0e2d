#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(assert_placement, why_elsewhere,
         "Eager. Two variables and their product c are on GPU:0. Assert that c is with a.") {
  const Tensor ones = Tensor::filled(DType::float32, {1000, 1000}, 1);
  const std::vector<double> thousands(ones.size(), 1000);

  Eager eager(s.devices(1));
  const Scope gpu = eager.device("/GPU:0");
  const EagerVariable a = eager.variable(eager.constant(ones), "a");
  const EagerVariable b = eager.variable(eager.constant(ones), "b");
  const auto checked_product = [&] {
    const EagerTensor left = eager.read(a);
    const EagerTensor c = eager.matmul(left, eager.read(b), "c");
    assert_placement(c.placement(), a.handle.device(), "c has strayed from a");
    return c;
  };

  s.expect_values(s.run("The assertion passes", eager, checked_product).value(), thousands);
  const std::string message =
      s.expect_error(ErrorCode::failed_precondition,
                     {"c has strayed from a", "expected on GPU:0", "It asked for CPU:0"},
                     [&] { eager.on("/CPU:0", checked_product); });

  s.judge(
      {"An assertion catches surprises.", Verdict::holds, verdict(!message.empty()),
       fmt::format("It passed as written. With the product on the CPU it said: \"{}\"", message)});
}

}  // namespace placelab::scenarios
