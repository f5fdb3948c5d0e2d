#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(link_bandwidth, why_elsewhere,
         "One producer, with its consumer first on the CPU and then on the GPU.") {
  std::vector<std::string> producers;
  for (const char* consumer : {"CPU:0", "GPU:0"}) {
    GraphBuilder g;
    const Output x = g.constant({1.F, 2.F, 3.F}, "x");
    const Output made = g.square(x, "producer");
    const Output bias = g.scalar(1.F, "generator");
    const Output y = g.on(consumer, [&] { return g.add(made, bias, "consumer"); });

    Session session(g, s.devices(1));
    const Ran ran = s.run(fmt::format("The consumer on {}", consumer), session, {y});
    s.expect_values(ran.value(), {2, 5, 10});
    s.expect_placed(ran.op("generator"), consumer, "follows_consumers");
    producers.push_back(ran.op("producer").device);
  }

  s.judge(
      {"Bandwidth and later ops steer placement.", Verdict::is_false,
       verdict(producers[0] != producers[1]),
       "The placer knows no bandwidths, and only a node without inputs follows its consumers."});
}

}  // namespace placelab::scenarios
