#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(input_device_not_inherited, why_not_on_gpu,
         "The input is on GPU:1, and its sqrt has no device.") {
  GraphBuilder g;
  const Output x = g.on("/GPU:1", [&] { return g.constant({1.F, 4.F, 9.F}, "x"); });
  const Output y = g.sqrt(x, "y");

  Session session(g, s.devices(2));
  const Ran ran = s.run("Two GPUs", session, {y});
  s.expect_values(ran.value(), {1, 2, 3});
  s.expect_placed(ran.op("y"), "GPU:0", "default_device");
  s.expect_copies(ran, {"x:0 GPU:1>GPU:0 12", "y:0 GPU:0>CPU:0 12"});

  s.judge({"An op need not follow its input.", Verdict::holds,
           verdict(ran.op("y").device != ran.op("x").device),
           fmt::format("The input was on {}, sqrt ran on {}, and a copy joined them.",
                       brief(ran.op("x").device), brief(ran.op("y").device))});
}

}  // namespace placelab::scenarios
