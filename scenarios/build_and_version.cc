#include "core/placement/placement.h"
#include "scenarios/harness/scenario.h"
#include "tools/tensorflow/catalog_file.h"
#include "tools/tensorflow/model_file.h"

namespace placelab::scenarios {
namespace {

constexpr const char* kGraph = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "ids" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
  node { name: "conv" op: "Conv2D" input: ["x", "x"]
         attr { key: "T" value { type: DT_FLOAT } }
         attr { key: "strides" value { list { i: [1, 1, 1, 1] } } }
         attr { key: "padding" value { s: "SAME" } } }
  node { name: "narrow" op: "Cast" input: "conv"
         attr { key: "SrcT" value { type: DT_FLOAT } }
         attr { key: "DstT" value { type: DT_BFLOAT16 } } }
  node { name: "product" op: "MatMul" input: ["narrow", "narrow"]
         attr { key: "T" value { type: DT_BFLOAT16 } } }
  node { name: "sparse_gradient" op: "SparseSegmentSumGradV2" input: ["conv", "ids", "ids", "ids"]
         attr { key: "T" value { type: DT_FLOAT } } }
)";

// A build without CUDA has no GPU kernels, and so shows no GPU.
Target cpu_only(const TensorFlowCatalog& full) {
  const auto catalog = std::make_shared<TensorFlowCatalog>();
  for (const Symbol op : full.ops()) {
    catalog->add(*full.signature(op), *full.facts(op));
    for (const KernelDef& kernel : full.kernels(op)) {
      if (kernel.device_type != "GPU") catalog->add(kernel);
    }
  }
  return Target::local(1, 0, catalog);
}

}  // namespace

SCENARIO(build_and_version, which_ops,
         "Conv2D, a bfloat16 MatMul and a sparse gradient, placed for three builds of TensorFlow. "
         "Nothing runs.") {
  const auto newest = builtin_catalog();
  const Graph graph = ModelFile::from_bytes(kGraph).import(*newest).graph;
  s.export_graph(graph);
  const auto on_gpu = [&](const Target& target) {
    const Placement placement = place(graph, target);
    placement.require_placed();
    std::vector<std::string> names;
    for (const char* name : {"conv", "product", "sparse_gradient"}) {
      if (placement.describe(placement.find(name)).is_on("GPU")) names.emplace_back(name);
    }
    return join(names);
  };
  const std::string without_cuda = on_gpu(cpu_only(*newest));
  const std::string before = on_gpu(Target::local(1, 1, builtin_catalog("2.14")));
  const std::string now = on_gpu(Target::local(1, 1, newest));
  s.check(without_cuda.empty(), "a build without CUDA has nothing on a GPU");
  s.check(before == "conv, product", "2.14 leaves the sparse gradient on the CPU");
  s.check(now == "conv, product, sparse_gradient", "the newest has all three on the GPU");

  s.judge({"The version and the build decide what is accelerated.", Verdict::holds,
           verdict(without_cuda != now && before != now),
           fmt::format("On the GPU are nothing without CUDA; {} with 2.14; and {} with {}.", before,
                       now, newest->version)});
  s.answer(
      fmt::format("It depends on the build too: SparseSegmentSumGradV2 has a GPU kernel in {}, and "
                  "none in 2.14.",
                  newest->version));
}

}  // namespace placelab::scenarios
