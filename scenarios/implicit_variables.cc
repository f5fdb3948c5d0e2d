#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(implicit_variables, why_elsewhere,
         "Two 1000×1000 variables and their product, with no devices.") {
  const Tensor ones = Tensor::filled(DType::float32, {1000, 1000}, 1);
  const std::vector<double> thousands(ones.size(), 1000);

  GraphBuilder g;
  const Output initial = g.constant(ones, "ones");
  const Output a = g.read(g.variable(initial, "a"), "read_a");
  const Output c = g.matmul(a, g.read(g.variable(initial, "b"), "read_b"), "c");
  const Output init = g.initializer();

  std::vector<std::string> homes;
  for (const int gpus : {1, 0}) {
    Session session(g, s.devices(gpus));
    session.run({init});
    const Ran ran = s.run(gpus > 0 ? "With a GPU" : "With none", session, {c});
    s.expect_values(ran.value(), thousands);
    for (const NodePlacement& node : session.placements()) {
      s.check(node.is_on(gpus > 0 ? "GPU:0" : "CPU:0"),
              fmt::format("'{}' is with the rest", node.name));
    }
    homes.push_back(brief(ran.op("c").device));
  }

  s.judge({"Placement depends on what is available.", Verdict::holds, verdict(homes[0] != homes[1]),
           fmt::format("The same graph was all on {} with a GPU, and all on {} without.", homes[0],
                       homes[1])});
}

}  // namespace placelab::scenarios
