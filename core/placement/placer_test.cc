#include "core/placement/placement.h"
#include "tests/testing.h"

namespace placelab {
namespace {

// Builds graphs from ops that the runtime lacks, as a TensorFlow file may hold.
class Placer : public ::testing::Test {
 protected:
  Placer() {
    const auto op = [&](const char* signature,
                        std::initializer_list<std::pair<const char*, int>> kernels) {
      const Signature parsed = Signature::parse(signature);
      catalog_->add(parsed);
      for (const auto& [type, priority] : kernels) {
        catalog_->add(KernelDef{.op = parsed.op,
                                .device_type = Symbol(type),
                                .priority = static_cast<std::int16_t>(priority)});
      }
    };
    for (const auto* signature :
         {"Const() -> y: float32", "Any(x: float32) -> y: float32",
          "Shape(x: float32) -> y: float32", "Identity(x: float32) -> y: float32",
          "Variable() -> y: &float32", "Assign(x: &float32) -> y: float32"}) {
      op(signature, {{"DEFAULT", 0}});
    }
    op("CpuOnly(x: float32) -> y: float32", {{"CPU", 0}});
    op("GpuOnly(x: float32) -> y: float32", {{"GPU", 0}});
    op("CpuAssign(x: &float32) -> y: float32", {{"CPU", 0}});
    op("PrefersCpu(x: float32) -> y: float32", {{"CPU", 1}, {"GPU", 0}});
    op("PrefersGpu(x: float32) -> y: float32", {{"CPU", 1}, {"GPU", 2}});
    add("x", "Const");
  }

  void add(const char* name, const char* op, const char* device = "", const char* input = "x",
           std::vector<std::string> colocation = {}) {
    Node node{.name = name,
              .op = OpType(op),
              .device = Symbol(device),
              .colocation = std::move(colocation),
              .outputs = {{DType::float32}}};
    if (!catalog_->signature(node.op)->inputs.empty()) node.inputs = {{graph_.find(input), 0}};
    graph_.add(std::move(node));
  }

  Placement placed(bool soft = false, int gpus = 2) const {
    return place(graph_, Target::local(2, gpus, catalog_), {.soft = soft});
  }

  std::string where(const char* name, bool soft = false, int gpus = 2) const {
    const Placement placement = placed(soft, gpus);
    const NodePlacement node = placement.describe(placement.find(name));
    return brief(node.device) + " " + node.reason_code;
  }

  std::vector<std::string> problems(bool soft = false, int gpus = 2) const {
    std::vector<std::string> all;
    for (const Problem& problem : placed(soft, gpus).problems)
      all.push_back(problem.code + ": " + problem.message);
    return all;
  }

 private:
  std::shared_ptr<Catalog> catalog_ = std::make_shared<Catalog>();
  Graph graph_;
};

TEST_F(Placer, KernelPriorityOutranksDeviceType) {
  add("a", "PrefersCpu");
  add("b", "Any", "", "x", {"a"});
  add("c", "PrefersCpu");
  add("d", "PrefersGpu", "", "x", {"c"});
  EXPECT_EQ(where("a"), "CPU:0 kernel_priority");
  EXPECT_EQ(where("b"), "CPU:0 colocated");
  EXPECT_EQ(where("c"), "GPU:0 colocated");  // Priorities that disagree are dropped.
}

TEST_F(Placer, NamesSortAsText) {
  const Target target = Target::local(1, 11, std::make_shared<Catalog>());
  EXPECT_EQ(target.brief(target.matching(DeviceName::parse_scope("GPU"))[2]), "GPU:10");
}

TEST_F(Placer, SoftPlacementDropsTypeAndIdTogether) {
  add("a", "Any", "/cpu:7");
  add("b", "CpuOnly", "/gpu:1");
  EXPECT_EQ(where("a", true), "GPU:0 soft_missing_device");
  EXPECT_EQ(where("b", true), "CPU:0 soft_no_kernel");
}

TEST_F(Placer, ListsEveryProblemOnce) {
  add("a", "CpuOnly", "/gpu:0");
  add("b", "Any", "/gpu:5");
  add("b2", "Any", "", "x", {"b"});
  add("c", "Any", "GPU:0");
  add("d", "Any", "/job:ps");
  EXPECT_THAT(problems(), ElementsAre(HasSubstr("malformed_device: Node 'c'"),
                                      HasSubstr("no_kernel_on_device: Node 'a'"),
                                      HasSubstr("missing_device: Node 'b'"),
                                      HasSubstr("missing_device: Node 'd'")));
  EXPECT_THAT(problems(true), ElementsAre(HasSubstr("'c'"), HasSubstr("'d' asks for /job:ps")));
}

TEST_F(Placer, AnOpWithNoKernelAnywhereFailsEvenSoftly) {
  add("a", "GpuOnly");
  EXPECT_THAT(problems(true, 0), ElementsAre(HasSubstr("no_kernel: Node 'a'")));
}

TEST_F(Placer, OnlyAReferenceEdgeColocates) {
  add("v", "Variable", "/cpu:1");
  add("update", "Assign", "/gpu:0", "v");
  add("read", "Any", "", "v");
  EXPECT_EQ(where("update"), "CPU:1 resource");
  EXPECT_EQ(where("read"), "GPU:0 default_device");
}

TEST_F(Placer, BlamesTheMemberThatLacksTheKernel) {
  add("v", "Variable", "/gpu:0");
  add("update", "CpuAssign", "", "v");
  EXPECT_THAT(problems(),
              ElementsAre(HasSubstr(
                  "'v' asks for GPU:0 and must stay with 'update', but CpuAssign has no GPU")));
  EXPECT_EQ(where("v", true), "CPU:0 colocated_no_kernel");
}

TEST_F(Placer, ColocationClashesFailOnlyStrictly) {
  add("a", "Any", "/gpu:1");
  add("b", "Any", "/cpu:1", "x", {"a"});
  add("c", "CpuOnly");
  add("d", "GpuOnly", "", "x", {"c"});
  EXPECT_THAT(problems(), ElementsAre(HasSubstr("'b' asks for CPU:1 and 'a' for GPU:1"),
                                      HasSubstr("no_common_device")));
  EXPECT_EQ(where("b", true), "GPU:0 soft_conflict");
  EXPECT_EQ(where("c", true), "CPU:0 no_kernel");
  EXPECT_EQ(where("d", true), "GPU:0 default_device");
}

TEST_F(Placer, ALabelNeedsNoNodeOfItsName) {
  add("a", "Any", "/cpu:1", "x", {"gone"});
  add("b", "Any", "", "x", {"gone"});
  EXPECT_EQ(where("b"), "CPU:1 colocated");
}

TEST_F(Placer, ShapeFollowsOnlyAnInputThatIsPlacedAlready) {
  add("pinned", "Const", "/cpu:1");
  add("a", "Any", "/cpu:1");
  add("of_constant", "Shape", "", "pinned");
  add("of_op", "Shape", "", "a");
  EXPECT_EQ(where("of_constant"), "GPU:0 default_device");
  EXPECT_EQ(where("of_op"), "CPU:1 follows_input");
}

TEST_F(Placer, IdentityFollowsOnlyBetweenEqualRequests) {
  add("a", "Any", "/cpu:1");
  add("same", "Identity", "", "a");
  add("b", "Any", "/cpu:1", "same");
  add("spelled_otherwise", "Identity", "", "a");
  add("c", "Any", "/CPU:1", "spelled_otherwise");
  EXPECT_EQ(where("same"), "CPU:1 follows_input");
  EXPECT_EQ(where("spelled_otherwise"), "GPU:0 default_device");
}

TEST_F(Placer, AGeneratorFollowsOnlyConsumersThatAgree) {
  add("a", "CpuOnly");
  EXPECT_EQ(where("x"), "CPU:0 follows_consumers");
  add("b", "Any", "/cpu:1");
  EXPECT_EQ(where("x"), "GPU:0 default_device");
}

}  // namespace
}  // namespace placelab
