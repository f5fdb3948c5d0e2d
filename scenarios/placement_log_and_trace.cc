#include <nlohmann/json.hpp>

#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(placement_log_and_trace, which_device,
         "Log the placement of a step that spans the CPU and the GPU, and trace it.") {
  GraphBuilder g;
  const Output x = g.constant({1.F, 2.F, 3.F}, "x");
  const Output y = g.sqrt(g.on("/CPU:0", [&] { return g.square(x, "square"); }), "root");

  Session session(g, s.devices(1));
  s.check(session.placement_log() ==
              "square: (Square): /job:localhost/replica:0/task:0/device:CPU:0\n"
              "root: (Sqrt): /job:localhost/replica:0/task:0/device:GPU:0\n"
              "x: (Const): /job:localhost/replica:0/task:0/device:CPU:0\n",
          "the log has TensorFlow's lines, with generators last");

  const Ran ran = s.run("The step", session, {y});
  s.expect_values(ran.value(), {1, 2, 3});
  const nlohmann::json trace = nlohmann::json::parse(ran.trace.to_chrome_json());
  std::map<int, std::string> lanes;
  std::map<std::string, std::string> lane_of;
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    if (event["ph"] == "M") lanes[event["tid"]] = event["args"]["name"];
    if (event["ph"] == "X" && event["dur"] >= 0) lane_of[event["name"]] = lanes.at(event["tid"]);
  }
  s.check(lane_of["square:0"] == "CPU:0 to GPU:0" && lane_of["root:0"] == "GPU:0 to CPU:0",
          "each link has a lane");

  s.judge(
      {"A profiler shows where ops ran.", Verdict::holds,
       verdict(lane_of["square"] == "CPU:0" && lane_of["root"].starts_with("GPU:0")),
       fmt::format(
           "The Chrome trace has {} lanes, one for each device and link. The log shows no copies.",
           lanes.size())});
}

}  // namespace placelab::scenarios
