#include "core/cost/simulator.h"

#include "core/cost/step_tasks.h"
#include "core/plan/passes.h"
#include "tests/random_graph.h"
#include "tests/testing.h"

namespace placelab {
namespace {

// Round figures: everything moves 1,000 bytes a microsecond, but for the GPU's memory.
Profile round_profile() {
  Profile profile = load_profile("t4");
  profile.cpu.step_us = profile.cpu.op_us = profile.cpu.index_op_us = profile.cpu.fork_us = 0;
  profile.cpu.gb_per_s = {{{1, 1}}};
  GpuProfile& gpu = profile.gpu.emplace(profile.gpu.value_or(GpuProfile()));
  gpu.gb_per_s = 2;
  gpu.launch_us = 3;
  gpu.kernel_us = 0;
  profile.link = {{}, 0, 1, 1, 1e18, 1};
  return profile;
}

struct TestStep {
  TestStep(const GraphBuilder& g, const Outputs& fetches, const Outputs& feeds,
           const Assumptions& assumptions = {}, const GivenShapes& given = {}, Pass more = nullptr)
      : placement(place(g.shared()->graph, virtual_gpus(2).target(), {.soft = true})) {
    run_passes(kRuntimePasses, placement, {{}, given});
    if (more != nullptr) more(placement, {});
    PlanRequest request;
    for (const Output& fetch : fetches) request.fetches.push_back(fetch.endpoint());
    for (const Output& feed : feeds) request.feeds.push_back({feed.endpoint()});
    tasks =
        step_tasks(placement, make_plan(placement, request), card_of(round_profile()), assumptions);
  }
  double time_us() const { return Simulator(tasks.graph).time_us(tasks.placed); }

  Placement placement;
  StepTasks tasks;
};

TEST(Simulator, TheHostWorksOnWhileTheGpuDoes) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {25'000});     // 100 us on the link.
  const Output on_gpu = g.neg(x);                               // 100 us.
  const Output on_cpu = g.on("CPU", [&] { return g.neg(x); });  // 200 us.
  const Output late = g.neg(x);
  EXPECT_NEAR(TestStep(g, {on_gpu}, {x}).time_us(), 100 + 3 + 100 + 100, 1e-6);
  EXPECT_NEAR(TestStep(g, {on_gpu, on_cpu}, {x}).time_us(), 100 + 3 + 200 + 100, 1e-6);
  EXPECT_NEAR(TestStep(g, {on_cpu, late}, {x}).time_us(), 200 + 100 + 3 + 100 + 100, 1e-6);
}

TEST(Simulator, MemoryRisesAndFallsThroughAStep) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {100, 1});
  const Output up = g.placeholder(DType::float32, {1, 1000});
  const Output down = g.placeholder(DType::float32, {1000, 1});
  const TestStep step(g, {g.neg(g.matmul(g.matmul(x, up), down))}, {x, up, down});
  const std::vector<double> bytes = Simulator(step.tasks.graph).history(step.tasks.placed, 1);
  // The second product's operands and its result, and a little for the allocator's rounding.
  constexpr double kLive = 400'000 + 4'000 + 400;
  const double peak = *std::max_element(bytes.begin(), bytes.end());
  EXPECT_GE(peak, kLive);
  EXPECT_LT(peak, 1.05 * kLive);
  EXPECT_LT(bytes.back(), 10'000);
}

TEST(Simulator, CopiesIntoOneGpuTakeTurns) {
  const Link shared{.bytes_per_us = 1, .channel = 2};
  TaskGraph graph{.machine = {{{0}, {1}, {2}}, std::vector(9, shared)},
                  .tasks = {{.inputs = {{0}, {1}}, .times = {{}, {}, {1}}}},
                  .values = {{.bytes = 10, .memory = 0}, {.bytes = 10, .memory = 1}}};
  EXPECT_EQ(Simulator(graph).time_us({{2}}), 21);
  graph.machine.links.assign(9, {.bytes_per_us = 1});
  EXPECT_EQ(Simulator(graph).time_us({{2}}), 11);
}

TEST(Simulator, FeedsSettleOpenShapes) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {Shape::kUnknown});
  const Output y = g.fill(g.shape(g.neg(x)), g.scalar(1.F));
  EXPECT_GT(TestStep(g, {y}, {x}).tasks.unknown_shapes, 0);
  const TestStep known(g, {y}, {x}, {}, {{x.endpoint(), {25'000}}});
  EXPECT_EQ(known.tasks.unknown_shapes, 0);
  EXPECT_NEAR(known.time_us(), 100 + 3 + 100 + 50 + 100, 0.01);
}

TEST(Passes, WhatIsMergedOrPrunedIsNotPricedAndTheRestKeepsItsName) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {25'000});
  const Output y = g.neg(g.neg(g.neg(x)), "last");
  const Pass cancel = [](Placement& placement, const StepRequest& /*step*/) {
    placement.graph.nodes[1].fate = Fate::pruned;
    placement.graph.nodes[2].fate = Fate::merged;
    placement.graph.nodes[2].twin = {0, 0};
  };
  const TestStep step(g, {y}, {x}, {}, {}, cancel);
  EXPECT_NEAR(step.time_us(), 100 + 3 + 100 + 100, 1e-6);
  EXPECT_EQ(step.placement.describe(step.tasks.task_nodes[0]).name, "last");
  EXPECT_NEAR(TestStep(g, {y}, {x}).time_us(), 100 + 3 + 300 + 100, 1e-6);
}

TEST(Simulator, FindsTheCopiesThatTheExecutorMakes) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    const RandomGraph graph(seed, 0);
    const TestStep step(graph.g, graph.fetches, {graph.x}, {}, {{graph.x.endpoint(), {2, 2}}});
    Session session(graph.g, virtual_gpus(2), {.soft_placement = true});
    session.eval(graph.init);
    Trace trace;
    session.run(graph.fetches, graph.feeds(), {.trace = &trace});
    const auto transfers = Simulator(step.tasks.graph).transfers(step.tasks.placed);
    ASSERT_EQ(transfers.size(), trace.transfers.size()) << seed;
    for (size_t i = 0; i < transfers.size(); ++i) {
      const Copy simulated{
          trace.transfers[i].copy.tensor, step.placement.target.full_name(transfers[i].from).str(),
          step.placement.target.full_name(transfers[i].to).str(),
          static_cast<std::int64_t>(step.tasks.graph.values[transfers[i].value].bytes)};
      ASSERT_EQ(simulated, trace.transfers[i].copy) << seed;
    }
  }
}

TEST(Simulator, FindsThePeakThatTheAllocatorSees) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {256, 256});
  const Variable v = g.variable(x);
  const Output kept = g.neg(g.exp(x));
  const Output product = g.matmul(g.matmul(g.identity(kept), g.read(v)),
                                  g.constant(Tensor::filled(DType::float32, {256, 256}, 0)));
  const Output y = g.add(product, kept);
  const Devices devices = virtual_gpus(1);
  Session session(g, devices);
  const Feeds feeds = {{x, Tensor::filled(DType::float32, {256, 256}, 1)}};
  session.eval(g.initializer(), feeds);
  session.eval(y, feeds);
  const TestStep step(g, {y}, {x});
  EXPECT_EQ(devices.memory(1).usage().peak_bytes,
            5 << 18);  // v, the constant, kept and two products.
  EXPECT_EQ(Simulator(step.tasks.graph).peak_bytes(step.tasks.placed)[1], 5 << 18);
}

TEST(Simulator, ALoopPaysForEachTrip) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {25'000});
  const Output y =
      g.while_loop([&](const Outputs& s) { return g.less(s[0], g.scalar(7)); },
                   [&](const Outputs& s) { return Outputs{g.add(s[0], g.scalar(1)), g.neg(s[1])}; },
                   {g.scalar(0), x})[1];
  EXPECT_NEAR(TestStep(g, {y}, {x}, {.loop_trips = 7}).time_us(), 100 + 3 + 7 * 100 + 100, 0.1);
}

}  // namespace
}  // namespace placelab
