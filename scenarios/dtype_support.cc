#include "scenarios/harness/scenario.h"

namespace placelab::scenarios {

SCENARIO(dtype_support, which_ops,
         "Sqrt, AddV2 and MatMul over float16, float32, float64 and int32, with no devices.") {
  GraphBuilder g;
  Outputs results;
  for (const DType dtype : {DType::float16, DType::float32, DType::float64, DType::int32}) {
    const Output x = g.constant(Tensor::filled(dtype, {1, 1}, 9), fmt::format("{}", dtype));
    results.push_back(g.add(x, x, fmt::format("add_{}", dtype)));
    results.push_back(g.matmul(x, x, fmt::format("matmul_{}", dtype)));
    if (dtype != DType::int32) results.push_back(g.sqrt(x, fmt::format("sqrt_{}", dtype)));
  }

  Session session(g, s.devices(1));
  const Ran ran = s.run("Every op at every type", session, results);
  bool other_floats_on_gpu = true;
  for (size_t i = 0; i < results.size(); ++i) {
    const NodePlacement& node = ran.op(results[i].name());
    s.expect_values(ran.values[i], {node.op == "AddV2" ? 18. : node.op == "MatMul" ? 81. : 3.});
    if (results[i].type().dtype == DType::int32) continue;
    other_floats_on_gpu = other_floats_on_gpu && node.is_on("GPU") && !node.host_memory;
  }
  s.expect_placed(ran.op("matmul_int32"), "CPU:0", "no_kernel");
  s.check(ran.op("add_int32").is_on("GPU") && ran.op("add_int32").host_memory,
          "int32 AddV2 only reports the GPU");
  s.expect_error(ErrorCode::invalid_argument, {"Sqrt", "not int32"},
                 [&] { g.sqrt(g.find("int32")); });

  s.judge({"GPU support depends on the type.", Verdict::holds,
           verdict(ran.op("matmul_int32").device != ran.op("matmul_float32").device),
           "int32 MatMul is CPU-only, int32 AddV2 reports the GPU and works in host memory, and "
           "int32 Sqrt has no kernel."});
  s.judge({"The GPU needs float32.", Verdict::is_false, verdict(!other_floats_on_gpu),
           "All three ops ran there in float16 and float64 too."});
  s.answer(fmt::format(
      "It depends on the op and its type: {} of these {} pairs launched a GPU kernel, while int32 "
      "MatMul went to {} and int32 AddV2 only reported the GPU.",
      ran.launches(), results.size(), brief(ran.op("matmul_int32").device)));
}

}  // namespace placelab::scenarios
