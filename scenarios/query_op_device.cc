#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(query_op_device, which_device, "[1,2,3] + [4,5,6] on GPU:0. Read the op's device.") {
  GraphBuilder g;
  const Scope gpu = g.device("/GPU:0");
  const Output a = g.constant({1.F, 2.F, 3.F}, "a");
  const Output c = g.add(a, g.constant({4.F, 5.F, 6.F}, "b"), "c");
  s.check(c.requested_device() == "/device:GPU:0", "the op's device is its request");

  std::string executed;
  for (const int gpus : {1, 0}) {
    Session session(g, s.devices(gpus), {.soft_placement = true});
    const Ran ran = s.run(gpus > 0 ? "With a GPU" : "With none", session, {c});
    s.expect_values(ran.value(), {5, 7, 9});
    s.expect_placed(session.placement(c), gpus > 0 ? "GPU:0" : "CPU:0",
                    gpus > 0 ? "requested" : "soft_missing_device");
    s.check(ran.op("c").device == session.placement(c).device, "it runs where it is assigned");
    executed = brief(ran.op("c").device);
  }

  const std::string requested = brief(c.requested_device());
  s.judge({"An op's device is where it runs.", Verdict::is_false, verdict(executed == requested),
           fmt::format("It is only the request. With soft placement and no GPU it still read {}, "
                       "while the op was "
                       "assigned to {} and ran there.",
                       requested, executed)});
  s.answer(
      fmt::format("Ask the session or a trace, not the op: its device read {} while it ran on {}.",
                  requested, executed));
}

}  // namespace placelab::scenarios
