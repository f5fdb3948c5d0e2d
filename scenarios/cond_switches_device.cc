#include "scenarios/harness/graphs.h"
#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(cond_switches_device, can_it_change,
         "cond(p, square(10) on GPU:0, square(10) on the CPU).") {
  GraphBuilder g;
  const Output p = g.placeholder(DType::boolean, {}, "p");
  const Output y = square_on_either(g, p, g.scalar(10.F, "x"));

  Session session(g, s.devices(1));
  std::vector<std::string> squares;
  for (const bool use_gpu : {true, false}) {
    const Ran ran =
        s.run(fmt::format("p is {}", use_gpu), session, {y}, {{p, Tensor::scalar(use_gpu)}});
    s.expect_values(ran.value(), {100});
    squares.push_back(join(ran.devices_of("Square")));
  }
  s.check(squares[0] == "GPU:0" && squares[1] == "CPU:0", "each trace shows one branch");
  s.expect_error(ErrorCode::invalid_argument, {"cond/then/_0/Square", "GPU:0"},
                 [&] { const Session without(g, s.devices(0)); });

  s.judge({"Each branch has its own device.", Verdict::holds, verdict(squares[0] != squares[1]),
           "One branch ran each time. Both are placed, though, so with no GPU the graph fails "
           "whatever p is."});
  s.answer(fmt::format(
      "No scope moves a placed op, but a branch can choose between two: one cond squared "
      "on {}, and then on {}.",
      squares[0], squares[1]));
}

}  // namespace placelab::scenarios
