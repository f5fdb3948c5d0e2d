#include "scenarios/harness/graphs.h"
#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(scatter_loop, which_ops,
         "A function on GPU:0 copies a 1000×1000 tensor into zeros, a row for each "
         "TensorScatterUpdate.") {
  GraphBuilder g;
  const Scope gpu = g.device("/GPU:0");
  const Output x = g.placeholder(DType::float32, {1000, 1000}, "x");
  s.expect_error(ErrorCode::invalid_argument, {"1000 elements to shape [1]"},
                 [&] { copy_row_by_row(g, x, /*as_published=*/true); });
  const Output by_rows = copy_row_by_row(g, x);
  const Output at_once = copy_all_rows(g, x);

  Session session(g, s.devices(1));
  const Tensor matrix = sample(DType::float32, {1000, 1000});
  const Ran loop = s.run("The loop", session, {by_rows}, {{x, matrix}});
  const Ran one_op = s.run("One op", session, {at_once}, {{x, matrix}});
  s.expect_values(loop.value(), matrix.to_doubles());
  s.expect_values(one_op.value(), matrix.to_doubles());
  s.check(loop.devices_of("TensorScatterUpdate") == std::vector<std::string>(1000, "GPU:0"),
          "each row is scattered on the GPU");
  s.check(loop.launches() == 1 + 2 * 1000,
          "the loop launches the zeros, then a slice and a scatter a row");
  s.check(loop.trace.transfers.size() == 2 + 1000, "each row's index is sent from the host");
  s.check(one_op.launches() == 2, "one op launches the zeros and the scatter");
  s.expect_copies(one_op, {"x:0 CPU:0>GPU:0 4000000", "copy_1/index:0 CPU:0>GPU:0 4000",
                           "copy_1:0 GPU:0>CPU:0 4000000"});

  s.judge({"Loops waste the GPU.", Verdict::holds,
           verdict(loop.launches() > 100 * one_op.launches()),
           fmt::format("As published it fails, reshaping a row to [1]. Mended, the loop took {} "
                       "launches and {} "
                       "copies, since its int32 counter lives on the host. One op took {} and {}.",
                       loop.launches(), loop.trace.transfers.size(), one_op.launches(),
                       one_op.trace.transfers.size())});
}

}  // namespace placelab::scenarios
