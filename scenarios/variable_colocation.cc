#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(
    variable_colocation, why_elsewhere,
    "A variable is on the CPU. Its update, and a product that reads it, both ask for the GPU.") {
  GraphBuilder g;
  const Tensor ones = Tensor::filled(DType::float32, {2, 2}, 1);
  const Variable v = g.on("/CPU:0", [&] { return g.variable(g.constant(ones), "v"); });
  const Scope gpu = g.device("/GPU:0");
  const Output update = g.assign_add(v, g.constant(ones, "step"), "update");
  const Scope updated = g.after({update});
  const Output value = g.read(v, "value");
  const Output product = g.matmul(value, value, "product");

  Session session(g, s.devices(1));
  session.run({g.find("v/Assign")});
  const Ran ran = s.run("The step", session, {product});
  s.expect_values(ran.value(), {8, 8, 8, 8});
  s.expect_placed(ran.op("update"), "CPU:0", "resource");
  s.expect_placed(ran.op("product"), "GPU:0", "requested");
  s.expect_copies(ran,
                  {"step:0 GPU:0>CPU:0 16", "value:0 CPU:0>GPU:0 16", "product:0 GPU:0>CPU:0 16"});

  s.judge({"A variable does not pin all its users.", Verdict::holds,
           verdict(ran.op("product").device != ran.op("v").device),
           "The update followed the variable, in spite of its request. The product takes only a "
           "value, and stayed."});
  s.answer(
      fmt::format("Variables and colocation outrank requests: an update that asked for {} ran on "
                  "{}, with its variable.",
                  brief(ran.op("update").requested), brief(ran.op("update").device)));
}

}  // namespace placelab::scenarios
