#include "tests/testing.h"

namespace placelab {
namespace {

constexpr std::int64_t kAny = Shape::kUnknown;

TEST(Builder, TheInnermostScopeWinsFieldByField) {
  GraphBuilder g;
  const auto request = [&] { return g.scalar(1).requested_device(); };
  const Scope outer = g.device("/job:w/GPU:1");
  EXPECT_EQ(g.on("cpu", request), "/job:w/device:CPU:1");
  {
    const Scope hidden = g.device(std::nullopt);
    EXPECT_EQ(request(), "");
  }
  EXPECT_EQ(request(), "/job:w/device:GPU:1");
}

TEST(Builder, ColocationReplacesRequests) {
  GraphBuilder g;
  const Output free = g.scalar(1);
  const Output pinned = g.on("CPU:0", [&] { return g.scalar(1); });
  const Scope gpu = g.device("GPU:0");
  const Scope with_free = g.colocate_with(free);
  EXPECT_EQ(g.scalar(1).requested_device(), "");
  const Scope with_pinned = g.colocate_with(pinned);
  EXPECT_EQ(g.on("GPU:1", [&] { return g.scalar(1); }).requested_device(), "/device:CPU:0");
}

TEST(Builder, NamesAreUniqueAndFound) {
  GraphBuilder g;
  g.scalar(1, "a_1");
  g.scalar(1, "a");
  EXPECT_EQ(g.scalar(1.F, "a").name(), "a_2");
  EXPECT_EQ(g.find("a_2:0").type().dtype, DType::float32);
  EXPECT_ERROR(g.find("a:1"), "NotFound: .*has 1 outputs");
  EXPECT_ERROR(g.scalar(1, "a:0"), "colon");
}

TEST(Builder, InfersPartlyKnownShapes) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {kAny, 3});
  const auto shape = [](const Output& value) { return to_string(value.type().shape); };
  EXPECT_EQ(shape(g.add(x, g.placeholder(DType::float32, {5, 4, 1}))), "[5,4,3]");
  EXPECT_EQ(shape(g.add(x, g.placeholder(DType::float32, {1, 1}))), "[?,3]");
  EXPECT_EQ(shape(g.matmul(x, x, {.a = true})), "[3,3]");
  EXPECT_EQ(shape(g.sum(x, {{0}}, true)), "[1,3]");
  EXPECT_EQ(shape(g.fill(g.shape(x), g.scalar(1))), "[?,?]");
  EXPECT_EQ(shape(g.range(g.scalar(7), g.scalar(0), g.scalar(-3))), "[3]");
}

TEST(Builder, NamesTheNodeAndTheMistake) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {2, 3});
  EXPECT_ERROR(g.matmul(x, x, "m"), "node 'm' .MatMul.: .*inner dimensions are 3 and 2");
  EXPECT_ERROR(g.add(x, g.scalar(1)), "'y' must be float32, but is int32");
  EXPECT_ERROR(g.add(x, g.constant({1.F, 2.F})), "do not broadcast");
  EXPECT_ERROR(g.reshape(x, g.indices({4, -1})), "6 elements");
  EXPECT_ERROR(g.transpose(x, {{0, 0}}), "not a permutation");
  EXPECT_ERROR(g.sum(x, {{2}}), "no axis 2");
  EXPECT_ERROR(g.range(g.scalar(0), g.scalar(3), g.scalar(0)), "step of 0");
  EXPECT_ERROR(g.scatter_update(x, g.constant(Tensor::of<int>({1, 1}, {0})), x),
               "need updates of shape .1,3.");
  EXPECT_ERROR(g.sqrt(g.scalar(4)), "not int32");
  EXPECT_ERROR(g.neg(g.scalar(true)), "not bool");
  EXPECT_ERROR(g.apply("Sqrt", {x, x}), "expected 1 inputs");
  EXPECT_ERROR(g.apply("Sqrtt", {x}), "NotFound");
  EXPECT_ERROR(g.sqrt(Output()), "empty");
  EXPECT_ERROR(g.sqrt(g.group({x})), "no output");
  EXPECT_ERROR(GraphBuilder().sqrt(x), "another graph");
}

TEST(Builder, ChecksBodies) {
  GraphBuilder g;
  const Output yes = g.scalar(true);
  Output leaked;
  const auto integer = [&] { return Outputs{leaked = g.scalar(1)}; };
  EXPECT_ERROR(g.cond(yes, integer, [&] { return Outputs{g.scalar(1.F)}; }), "same types");
  EXPECT_ERROR(g.neg(leaked), "another graph or body");
  EXPECT_ERROR(g.cond(g.constant({true, false}), integer, integer), "must be one bool");
  EXPECT_ERROR(
      g.while_loop([&](const Outputs&) { return g.scalar(true); },
                   [&](const Outputs&) { return Outputs{g.indices({1, 2})}; }, {g.scalar(0)}),
      "cannot go on with");
  const std::function<Outputs(const Outputs&)> forever = [&](const Outputs& in) {
    return g.call(forever, in);
  };
  EXPECT_ERROR(forever({}), "at most 100 deep");
  EXPECT_EQ(g.cond(yes, integer, integer).size(), 1);
}

}  // namespace
}  // namespace placelab
