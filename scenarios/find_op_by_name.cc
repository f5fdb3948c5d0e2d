#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(find_op_by_name, which_device,
         "matmul(c, transpose(c)) on the CPU, with c = [1,2,3] + [4,5,6]. Look up MatMul.") {
  GraphBuilder g;
  const Scope cpu = g.device("/CPU:0");
  const Output a = g.constant({1.F, 2.F, 3.F}, "a");
  const Output c = g.add(a, g.constant({4.F, 5.F, 6.F}, "b"), "c");
  s.expect_error(ErrorCode::invalid_argument, {"MatMul", "must have rank 2", "[3]"},
                 [&] { g.matmul(c, g.transpose(c)); });
  s.expect_error(ErrorCode::not_found, {"'MatMul'"}, [&] { g.find("MatMul"); });
  const Output row = g.reshape(c, g.indices({1, 3}), "row");
  g.matmul(row, g.transpose(row));

  const Output found = g.find("MatMul");
  Session session(g, s.devices(1));
  const Ran ran = s.run("With c as 1×3", session, {found});
  s.expect_values(ran.value(), {155});
  s.expect_placed(ran.op("MatMul"), "CPU:0", "requested");
  s.expect_copies(ran, {});

  s.judge({"Looking an op up by name shows its device.", Verdict::holds,
           verdict(brief(found.requested_device()) == brief(ran.op("MatMul").device)),
           fmt::format("As published it fails, since c has rank 1. With c as 1×3 the result is {}, "
                       "and the look-up "
                       "shows the request, {}, which was honoured.",
                       ran.value().to_doubles()[0], brief(found.requested_device()))});
}

}  // namespace placelab::scenarios
