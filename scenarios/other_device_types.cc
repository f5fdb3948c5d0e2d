#include "core/placement/placement.h"
#include "scenarios/harness/scenario.h"
#include "tools/tensorflow/catalog_file.h"

namespace placelab::scenarios {

SCENARIO(
    other_device_types, which_device,
    "One MatMul asks for TPU:0 and one for nothing, placed with and without a TPU. Nothing runs.") {
  GraphBuilder g;
  const Output x = g.constant(Tensor::filled(DType::float32, {2, 2}, 1), "x");
  g.on("/device:TPU:0", [&] { return g.matmul(x, x, "asks"); });
  g.matmul(x, x, "free");
  s.export_graph(*x.graph());

  // TensorFlow registers a TPU's kernels only once it has found one.
  const auto catalog = std::make_shared<TensorFlowCatalog>(*builtin_catalog());
  catalog->add(KernelDef{.op = Symbol("MatMul"), .device_type = Symbol("TPU")});
  const Target usual = Target::local(1, 1, catalog);
  const Target with_tpu({DeviceName::local("CPU", 0), DeviceName::local("TPU", 0)}, catalog);
  const auto where = [&](const Target& target, bool soft, std::string_view name) {
    const Placement placement = place(*x.graph(), target, {.soft = soft});
    placement.require_placed();
    return placement.describe(placement.find(name));
  };

  s.expect_error(ErrorCode::invalid_argument, {"'asks' asks for TPU:0"},
                 [&] { where(usual, false, "asks"); });
  s.expect_placed(where(usual, true, "asks"), "GPU:0", "soft_missing_device");
  const NodePlacement asks = where(with_tpu, false, "asks");
  s.expect_placed(asks, "/device:TPU:0", "requested");
  s.expect_placed(where(with_tpu, false, "free"), "CPU:0", "default_device");

  s.judge({"A program may use a TPU.", Verdict::holds, verdict(asks.is_on("/device:TPU")),
           "The placer gives it to the node that asks, and to no other. Without one, the request "
           "fails or is softened."});
  s.answer(fmt::format(
      "Other types of device are used only on request: the MatMul that asked went to {}.",
      brief(asks.device)));
}

}  // namespace placelab::scenarios
