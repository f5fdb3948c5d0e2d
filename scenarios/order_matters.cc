#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(order_matters, why_elsewhere,
         "Three colocated ops, placed softly, ask for GPU:1, 2 and 2; and then for 2, 2 and 1.") {
  const auto landing = [&](const std::vector<int>& requests) {
    GraphBuilder g;
    Outputs chain = {g.sqrt(g.constant({1.F, 256.F}, "x"))};
    const Scope together = g.colocate_with(chain[0]);
    while (chain.size() < requests.size()) chain.push_back(g.sqrt(chain.back()));
    for (size_t i = 0; i < chain.size(); ++i)
      g.set_device(chain[i], fmt::format("GPU:{}", requests[i]));

    Session session(g, s.devices(3), {.soft_placement = true});
    const Ran ran = s.run(fmt::format("Requests for {}", join(requests)), session, {chain.back()});
    s.expect_values(ran.value(), {1, 2});
    const std::vector<std::string> devices = ran.devices_of("Sqrt");
    s.check(devices == std::vector(3, devices.at(0)), "the group stays together");
    return devices.at(0);
  };
  const std::string first = landing({1, 2, 2});
  const std::string second = landing({2, 2, 1});
  s.check(first == "GPU:2" && second == "GPU:0", "they land on GPU:2 and on GPU:0");

  s.judge({"The order of ops affects placement.", Verdict::holds, verdict(first != second),
           fmt::format(
               "The first order landed on {} and the second on {}, which nobody asked for: a soft "
               "conflict erases both requests, and is then forgotten.",
               first, second)});
}

}  // namespace placelab::scenarios
