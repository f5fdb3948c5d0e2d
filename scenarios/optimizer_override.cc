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

  GraphBuilder g;
  const Scope graph_gpu = g.device("/GPU:0");
  const Output initial = g.constant(ones);
  const Output left = g.read(g.variable(initial, "a"), "read_a");
  const Output right = g.read(g.variable(initial, "b"), "read_b");
  const Output c = g.on("/CPU:0", [&] { return g.matmul(left, right, "c"); });
  const Output init = g.initializer();
  const auto under_cost_policy = [&](const char* title, bool override) {
    Session session(g, s.devices(1), {.policy = Policy::cost, .override = override});
    session.run({init});
    const Ran step = s.run(title, session, {c});
    s.expect_values(step.value(), thousands);
    return step.op("c");
  };
  s.expect_placed(under_cost_policy("", false), "CPU:0", "requested");
  const NodePlacement moved = under_cost_policy("Under the cost policy, with override", true);
  s.expect_placed(moved, "GPU:0", "cost");
  s.check(moved.reason.find("here and") != std::string::npos &&
              moved.reason.find("overriding") != std::string::npos,
          "the reason gives both times");

  s.judge({"An optimizer may overrule the request.", Verdict::holds_under_cost_policy,
           verdict(ran.op("c").is_on("GPU"), moved.is_on("GPU")),
           "TensorFlow has none: the product ran on the CPU, after two copies of 4 MB. The cost "
           "policy moves it "
           "only with override. " +
               moved.reason});
}

}  // namespace placelab::scenarios
