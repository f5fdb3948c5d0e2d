#include <cmath>

#include "core/base/memory.h"
#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(memory_pressure, why_elsewhere,
         "A step needs a 64 MiB tensor, and the GPU is limited to 32 MiB.") {
  GraphBuilder g;
  const Output big = g.fill(g.indices({4096, 4096}), g.scalar(0.5F), "big");
  const Output total = g.sum(g.exp(big, "exp"), {}, false, "total");
  const Output small = g.sqrt(g.constant({1.F, 4.F, 9.F}), "small");
  const Devices devices = s.devices(1, {.gpu_bytes = 32 << 20});

  Session session(g, devices);
  s.expect_placed(session.placement(big), "GPU:0", "default_device");
  const std::string message = s.expect_error(
      ErrorCode::resource_exhausted, {"'big'", "GPU:0", "64.0 MiB"}, [&] { session.run({total}); });
  s.expect_values(s.run("The session survives", session, {small}).value(), {1, 2, 3});

  Session improved(g, devices, {.policy = Policy::cost});
  const Ran ran = s.run("Under the cost policy", improved, {total});
  s.expect_values(ran.value(), {4096. * 4096 * std::exp(0.5)}, 20);
  s.expect_placed(ran.op("big"), "CPU:0", "memory");
  s.check(devices.memory(1).usage().peak_bytes <= 32 << 20, "the GPU stays within its capacity");

  s.judge({"Lack of memory moves ops elsewhere.", Verdict::holds_under_cost_policy,
           verdict(message.empty(), ran.op("big").is_on("CPU")),
           "TensorFlow placed them on the GPU regardless, and the step raised ResourceExhausted. "
           "Under the cost "
           "policy it ran. " +
               improved.estimate({total}).summary});
}

}  // namespace placelab::scenarios
