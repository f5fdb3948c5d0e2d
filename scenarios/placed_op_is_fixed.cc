#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(placed_op_is_fixed, can_it_change,
         "Try to move a placed op. Then extend the graph with a twin on another device.") {
  GraphBuilder g;
  const Variable v = g.variable(g.scalar(9.F), "v");
  const Output value = g.read(v, "value");
  const Output y = g.square(value, "y");
  Session session(g, s.devices(1));
  session.run({g.initializer()});
  session.run({g.assign_add(v, g.scalar(1.F))});
  const std::string refusal = s.expect_error(ErrorCode::failed_precondition, {"'y'", "cannot move"},
                                             [&] { g.set_device(y, "/CPU:0"); });

  // In a new session, this request would take the variable to the CPU with it.
  const Output twin = g.on("/CPU:0", [&] { return g.square(g.read(v, "twin_value"), "twin"); });
  const Ran ran = s.run("After the graph grew", session, {y, twin});
  for (const Tensor& result : ran.values) s.expect_values(result, {100});
  s.expect_placed(ran.op("v"), "GPU:0", "kept");
  s.expect_placed(ran.op("twin"), "CPU:0", "requested");
  s.expect_copies(ran, {"twin_value:0 GPU:0>CPU:0 4", "y:0 GPU:0>CPU:0 4"});

  s.judge({"To change the device you need new ops and a copy.", Verdict::holds,
           verdict(!refusal.empty() && ran.op("y").is_on("GPU:0")),
           "The op could not be moved. Its twin ran on the CPU after a copy, and the variable kept "
           "its device and value."});
}

}  // namespace placelab::scenarios
