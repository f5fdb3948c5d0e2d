#include <set>

#include "core/placement/placement.h"
#include "tests/random_graph.h"
#include "tests/testing.h"

namespace placelab {
namespace {

const SessionOptions kCost = {.policy = Policy::cost};

Devices small_gpus(int count, std::int64_t mib) {
  return local_devices({.virtual_gpus = count, .gpu_bytes = mib << 20});
}
Tensor ones(std::int64_t size) { return Tensor::filled(DType::float32, {size, size}, 1); }

TEST(CostPolicy, SaysWhenTheCpuWinsAndWhy) {
  GraphBuilder g;
  const Output y = g.sqrt(g.constant({4.F}), "y");
  Session session(g, virtual_gpus(1), kCost);
  EXPECT_THAT(session.estimate({y}).summary,
              ::testing::ContainsRegex("^The CPU wins: .* against .* .modelled for t4."));
  EXPECT_THAT(session.placement(y).reason,
              ::testing::ContainsRegex("from GPU:0. It takes .* ns here and .* µs there"));
}

TEST(CostPolicy, CutsBetweenLargeOpsAndTinyOnes) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {1024, 1024});
  const Output product = g.matmul(g.matmul(x, x), x);
  Output y = g.sum(product);
  for (int i = 0; i < 2000; ++i) y = g.neg(y);
  Session session(g, virtual_gpus(1), kCost);
  const StepEstimate estimate = session.estimate({y}, {{x, ones(1024)}});
  EXPECT_LT(estimate.time_us, std::min(estimate.tensorflow_time_us, estimate.cpu_time_us));
  EXPECT_TRUE(session.placement(product).is_on("GPU"));
  EXPECT_TRUE(session.placement(y).is_on("CPU"));
  EXPECT_EQ(session.copies({y}, {{x, ones(1024)}}).size(), 2);
}

TEST(CostPolicy, IsNotHeldByThePlumbingOfAFunctionsLoop) {
  GraphBuilder g;
  const auto body = [&](const Outputs& in) {
    return g.while_loop([&](const Outputs& s) { return g.less(s[0], g.scalar(9.F)); },
                        [&](const Outputs& s) { return Outputs{g.add(s[0], in[0])}; }, in);
  };
  const Output y = g.call(body, {g.scalar(1.F)})[0];
  Session session(g, virtual_gpus(1), kCost);
  const StepEstimate estimate = session.estimate({y});
  EXPECT_EQ(estimate.time_us, estimate.cpu_time_us);
  EXPECT_THAT(session.copies({y}), IsEmpty());
}

TEST(CostPolicy, SaysHowMuchIsMissing) {
  GraphBuilder g;
  const Output y = g.on("GPU:0", [&] { return g.fill(g.indices({3 << 18}), g.scalar(1.F)); });
  Session session(g, small_gpus(1, 1), kCost);
  EXPECT_ERROR(
      session.eval(y),
      "ResourceExhausted: .*does not fit, by 2.0 MiB: it needs 3.0 MiB on GPU:0.*override");
  EXPECT_EQ(Session(g, small_gpus(1, 1), {.policy = Policy::cost, .override = true}).eval(y).size(),
            3 << 18);
  EXPECT_EQ(Session(g, small_gpus(1, 1)).estimate({y}).missing_bytes, (2 << 20) + 64);
  EXPECT_ERROR(Session(g, small_gpus(1, 1), {.policy = Policy::cost, .machine = "t5"}), "NotFound");
}

TEST(CostPolicy, SpreadsVariablesThatOneGpuCannotHold) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {512, 512});
  Output y = x;
  for (int layer = 0; layer < 6; ++layer) {
    y = g.matmul(y, g.read(g.variable(g.fill(g.indices({512, 512}), g.scalar(0x1p-9F)))));
  }
  const Output init = g.initializer();
  EXPECT_ERROR(Session(g, small_gpus(2, 5)).eval(init), "ResourceExhausted");
  Session session(g, small_gpus(2, 5), kCost);
  for (int round = 0; round < 2; ++round) {
    session.eval(init);
    EXPECT_EQ(session.eval(y, {{x, ones(512)}}).to_doubles()[0], 1);
  }
  std::set<std::string> used;
  for (const NodePlacement& node : session.placements()) {
    if (node.op == "VarHandleOp") used.insert(brief(node.device));
  }
  EXPECT_THAT(used, ::testing::IsSupersetOf({"GPU:0", "GPU:1"}));
}

TEST(CostPolicy, RefusesNothingThatTensorFlowsPlacementRuns) {
  GraphBuilder g;
  const Scope gpu = g.device("GPU:0");
  const Variable v = g.variable(g.fill(g.indices({768, 1024}), g.scalar(1.F)));
  const Output rows = g.sum(g.read(v), {{-1}});
  const Output init = g.initializer();
  Session session(g, small_gpus(1, 4), kCost);
  session.eval(init);
  EXPECT_EQ(session.eval(rows).to_doubles()[0], 1024);
}

TEST(CostPolicy, CountsAnOldValueThatOutlivesItsUpdate) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {512, 512});
  const Variable v = g.variable(g.neg(x));
  const Output init = g.initializer();
  const Output w = g.read(v);
  const Output gradient = g.matmul(x, w);
  const Outputs step = {g.assign_sub(v, gradient), g.matmul(gradient, w)};
  const Devices devices = virtual_gpus(1);
  Session session(g, devices);
  session.eval(init, {{x, ones(512)}});
  const StepEstimate estimate = session.estimate(step, {{x, ones(512)}});
  session.run(step, {{x, ones(512)}});
  EXPECT_EQ(devices.memory(1).usage().peak_bytes, 4 << 20);
  EXPECT_EQ(estimate.peak_bytes.at(devices.names()[1]), 4 << 20);
}

TEST(CostPolicy, PlansAgainWhenVariablesTakeMemoryAndClearsThoseThatAreFree) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {512, 512});
  const Output y = g.matmul(g.matmul(x, x), x);
  const Output pinned = g.on("GPU:0", [&] { return g.fill(g.indices({3 << 18}), g.scalar(1.F)); });
  const Variable v = g.variable(g.random_normal(g.indices({3 << 17}), DType::float32, 1));
  const Output value = g.read(v);
  const Output init = g.initializer();
  Session session(g, small_gpus(1, 4), kCost);
  session.eval(y, {{x, ones(512)}});
  session.eval(init);
  EXPECT_EQ(session.eval(y, {{x, ones(512)}}).to_doubles()[0], 512 * 512);
  EXPECT_EQ(session.eval(pinned).size(), 3 << 18);
  EXPECT_EQ(session.eval(value).size(), 3 << 17);
}

TEST(CostPolicy, TheFirstStepToUseAVariableDecidesWhereItStays) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {Shape::kUnknown, 64});
  const Variable v = g.variable(g.constant(ones(64)));
  const Output y =
      g.call([&](const Outputs& in) { return Outputs{g.matmul(in[0], g.read(v))}; }, {x})[0];
  const Output init = g.initializer();
  Session session(g, virtual_gpus(1), kCost);
  session.eval(init);
  for (const std::int64_t rows : {1, 1 << 16}) {
    EXPECT_EQ(session.eval(y, {{x, Tensor::filled(DType::float32, {rows, 64}, 1)}}).to_doubles()[0],
              64);
    EXPECT_TRUE(session.placement(v.handle).is_on("CPU"));
  }
}

TEST(CostPolicy, KeepsValuesRequestsAndGroupsAndIsNeverSlower) {
  int placed = 0;
  for (unsigned seed = 0; seed < 36; ++seed) {
    SCOPED_TRACE(seed);
    const RandomGraph graph(seed, static_cast<int>(seed % 3));
    const Placement before =
        place(graph.g.shared()->graph, virtual_gpus(2).target(), {.soft = true});
    if (!before.problems.empty()) continue;
    ++placed;
    const bool override = seed % 2 == 1;
    Session plain(graph.g, virtual_gpus(0), {.soft_placement = true});
    Session session(
        graph.g, virtual_gpus(2),
        {.soft_placement = true, .policy = Policy::cost, .override = override, .loop_trips = 2});
    for (Session* each : {&plain, &session}) each->eval(graph.init);
    ASSERT_EQ(session.run(graph.fetches, graph.feeds())[1].to_doubles(),
              plain.run(graph.fetches, graph.feeds())[1].to_doubles());

    const StepEstimate estimate = session.estimate(graph.fetches, graph.feeds());
    EXPECT_LE(estimate.time_us, estimate.tensorflow_time_us);
    EXPECT_TRUE(!override || estimate.time_us <= estimate.cpu_time_us);
    const std::vector<NodePlacement> after = session.placements();
    for (NodeId id = 0; id < before.graph.size(); ++id) {
      ASSERT_EQ(after[id].device, after[before.nodes[id].group].device);
      ASSERT_TRUE(override || after[id].generated ||
                  !before.describe(id).is_on(after[id].requested) ||
                  after[id].is_on(after[id].requested));
    }
  }
  EXPECT_GT(placed, 30);
}

}  // namespace
}  // namespace placelab
