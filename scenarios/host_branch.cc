#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(host_branch, which_ops,
         "Eager, on GPU:0. With a = 10 and b = 5, the host's 'if a > b' picks add or subtract.") {
  const auto branch = [&](const char* title, auto ten, auto five) {
    Eager eager(s.devices(1));
    return s.run(title, eager, [&] {
      const Scope gpu = eager.device("/GPU:0");
      const EagerTensor a = eager.scalar(ten, "a");
      const EagerTensor b = eager.scalar(five, "b");
      const bool greater = eager.fetch(eager.greater(a, b, "greater")).values<bool>()[0];
      return greater ? eager.add(a, b, "result") : eager.sub(a, b, "result");
    });
  };

  const Ran integers = branch("int32", 10, 5);
  s.expect_values(integers.value(), {15});
  s.expect_placed(integers.op("result"), "GPU:0", "requested");
  s.check(integers.op("result").host_memory && integers.launches() == 0,
          "int32 work stays on the host");
  s.expect_copies(integers, {});

  const Ran floats = branch("float32", 10.F, 5.F);
  s.expect_values(floats.value(), {15});
  s.expect_copies(floats, {"greater:0 GPU:0>CPU:0 1", "result:0 GPU:0>CPU:0 4"});

  s.judge(
      {"Branching on the host limits the GPU.", Verdict::holds,
       verdict(floats.trace.transfers.size() > 1),
       fmt::format(
           "With float32 the host had to wait for the comparison and copy it back. With int32, as "
           "published, the ops reported GPU:0 and launched {} kernels: their data never left the "
           "host.",
           integers.launches())});
}

}  // namespace placelab::scenarios
