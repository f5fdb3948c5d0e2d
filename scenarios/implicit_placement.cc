#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(implicit_placement, why_not_on_gpu, "sqrt([1,4,9]), with no device.") {
  GraphBuilder g;
  const Output y = g.sqrt(g.constant({1.F, 4.F, 9.F}, "x"), "y");

  Session session(g, s.devices(1));
  const Ran ran = s.run("With a GPU", session, {y});
  s.expect_values(ran.value(), {1, 2, 3});
  s.expect_placed(ran.op("y"), "GPU:0", "default_device");
  s.expect_copies(ran, {"y:0 GPU:0>CPU:0 12"});
  s.check(y.requested_device().empty(), "the request stays empty");

  Session improved(g, s.devices(1), {.policy = Policy::cost});
  const Ran cheap = s.run("Under the cost policy", improved, {y});
  s.expect_values(cheap.value(), {1, 2, 3});
  s.expect_placed(cheap.op("y"), "CPU:0", "cost");
  s.expect_copies(cheap, {});

  s.judge({"An op with no device defaults to the CPU.", Verdict::holds_under_cost_policy,
           verdict(ran.op("y").is_on("CPU"), cheap.op("y").is_on("CPU")),
           fmt::format("In TensorFlow it is false: it went to {}, and its requested device stayed "
                       "empty. The cost "
                       "policy keeps three elements off the GPU. {}",
                       brief(ran.op("y").device), improved.estimate({y}).summary)});
}

}  // namespace placelab::scenarios
