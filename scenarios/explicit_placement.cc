#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(explicit_placement, why_not_on_gpu, "sqrt([1,4,9]) inside a /GPU:0 scope.") {
  GraphBuilder g;
  const Output y = g.on("/GPU:0", [&] { return g.sqrt(g.constant({1.F, 4.F, 9.F}, "x"), "y"); });

  Session session(g, s.devices(1));
  const Ran ran = s.run("The step", session, {y});
  s.expect_values(ran.value(), {1, 2, 3});
  s.expect_placed(ran.op("y"), "GPU:0", "requested");
  s.expect_copies(ran, {"y:0 GPU:0>CPU:0 12"});

  s.judge({"An op in a GPU scope runs on the GPU.", Verdict::holds,
           verdict(ran.op("y").is_on("GPU") && ran.launches() == 1),
           fmt::format("One kernel ran on {} and gave [{}]. But see constant_folding.",
                       brief(ran.op("y").device), join(ran.value().to_doubles()))});
}

}  // namespace placelab::scenarios
