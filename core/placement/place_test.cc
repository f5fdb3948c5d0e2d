#include <regex>

#include "core/placement/placement.h"
#include "tests/testing.h"

namespace placelab {
namespace {

// The expected devices are those of TensorFlow 2.22's placer, on two stand-in GPUs.
class Flattened : public ::testing::Test {
 protected:
  // "name device" for each node of this op, without the counters in the names.
  std::vector<std::string> nodes(std::string_view op) {
    std::vector<std::string> found;
    for (const NodePlacement& node :
         Session(g, virtual_gpus(2), {.soft_placement = true}).placements()) {
      if (node.op == op)
        found.push_back(std::regex_replace(node.name, std::regex("/_[0-9]+"), "") + " " +
                        brief(node.device));
    }
    return found;
  }

  GraphBuilder g;
  Output x = g.on("CPU:0", [&] { return g.placeholder(DType::float32, {}, "x"); });
  Variable v = g.variable(g.scalar(1.F), "v");
};

TEST_F(Flattened, ALoopVariableStaysWithItsInitialValue) {
  const Scope scope = g.device("GPU:1");
  g.while_loop([&](const Outputs& a) { return g.less(a[0], g.scalar(3.F)); },
               [&](const Outputs& a) { return Outputs{g.add(a[0], g.read(v))}; }, {x});
  EXPECT_THAT(nodes("Enter"), ElementsAre("while/enter CPU:0", "while/enter GPU:1"));
  EXPECT_THAT(nodes("Merge"), ElementsAre("while/merge CPU:0"));
  EXPECT_THAT(nodes("Switch"), ElementsAre("while/x_switch CPU:0"));
  EXPECT_THAT(nodes("AddV2"), ElementsAre("while/body/AddV2 GPU:1"));
  EXPECT_THAT(nodes("VarHandleOp"), ElementsAre("v GPU:1"));  // The body's read draws it there.
  EXPECT_THAT(nodes("IdentityN"),
              ElementsAre("while GPU:1", "while/cond GPU:1", "while/body GPU:1"));
}

TEST_F(Flattened, ABranchTakesTheRequestOfItsNode) {
  const Scope scope = g.device("GPU:1");
  const auto square = [&] { return Outputs{g.mul(x, x)}; };
  g.switch_case(g.scalar(1), {square, square}, "case");
  EXPECT_THAT(nodes("_SwitchN"), ElementsAre("case/branch_index GPU:1", "case/x CPU:0"));
  EXPECT_THAT(nodes("Mul"), ElementsAre("case/branch0/Mul GPU:1", "case/branch1/Mul GPU:1"));
}

TEST_F(Flattened, OnlyAFunctionInlinesItsCalls) {
  g.on("GPU:1", [&] { return g.read(v); });
  const auto inner = [&](const Outputs& a) { return Outputs{g.sqrt(a[0])}; };
  const auto outer = [&](const Outputs& a) {
    g.assign_add(v, a[0]);
    return g.call(inner, a, "inner");
  };
  g.call(outer, {x}, "outer");
  EXPECT_THAT(nodes("StatefulPartitionedCall"), ElementsAre("outer GPU:0"));
  EXPECT_THAT(nodes("_Arg"), ElementsAre("outer/arg GPU:0", "outer/v GPU:1"));
  EXPECT_THAT(nodes("AssignAddVariableOp"), ElementsAre("outer/AssignAddVariableOp GPU:1"));
  EXPECT_THAT(nodes("Sqrt"), ElementsAre("outer/inner/Sqrt GPU:0"));
}

}  // namespace
}  // namespace placelab
