#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(host_callback, which_ops, "A user's function between two GPU ops.") {
  GraphBuilder g;
  const Output before = g.square(g.constant({1.F, 2.F, 3.F}, "x"), "before");
  const HostFunction reverse = [](std::vector<Tensor> tensors) {
    const std::span<float> values = tensors[0].mutable_values<float>();
    std::reverse(values.begin(), values.end());
    return tensors;
  };
  const Output after =
      g.sqrt(g.host_callback(reverse, {before}, {before.type()}, "reverse")[0], "after");

  Session session(g, s.devices(1));
  const Ran ran = s.run("The step", session, {after});
  s.expect_values(ran.value(), {3, 2, 1});
  s.expect_placed(ran.op("reverse"), "CPU:0", "no_kernel");
  s.expect_copies(
      ran, {"before:0 GPU:0>CPU:0 12", "reverse:0 CPU:0>GPU:0 12", "after:0 GPU:0>CPU:0 12"});

  const size_t extra = ran.trace.transfers.size() - 1;
  s.judge({"Custom code forces transfers.", Verdict::holds, verdict(extra > 0),
           fmt::format("Besides the fetch it took {} copies: one out, and one back.", extra)});
}

}  // namespace placelab::scenarios
