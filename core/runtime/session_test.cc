#include <thread>

#include "core/placement/placement.h"
#include "tests/random_graph.h"
#include "tests/testing.h"

namespace placelab {
namespace {

class GpuSession : public OnDriver {
 protected:
  void SetUp() override {
    gpus = devices(GetParam() == "cuda" && local_devices().size() < 3 ? 1 : 2);
  }
  std::optional<Devices> gpus;  // Two, where there are.
};
RUN_ON(GpuSession, "virtual", "cuda");

TEST(Session, RunsOnlyWhatTheFetchesNeed) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {}, "x");
  const Output middle = g.square(x);
  const Output y = g.neg(middle);
  Session session(g, virtual_gpus(1));
  EXPECT_ERROR(session.eval(y), "placeholder 'x' .* was not fed");
  const auto values = session.run({y, g.group({}), middle, y}, {{middle, Tensor::scalar(3.F)}});
  EXPECT_THAT(values[0].to_doubles(), ElementsAre(-3));
  EXPECT_FALSE(values[1].has_value());
  EXPECT_THAT(values[2].to_doubles(), ElementsAre(3));
  EXPECT_THAT(values[3].to_doubles(), ElementsAre(-3));
}

TEST(Session, ChecksFeeds) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {2}, "x");
  const Variable v = g.variable(x);
  Session session(g, virtual_gpus(0));
  const Tensor good = Tensor::of({1.F, 2.F});
  EXPECT_ERROR(session.eval(x, {{x, Tensor::of({1, 2})}}),
               "cannot feed int32.2. to 'x', which is float32.2.");
  EXPECT_ERROR(session.eval(x, {{x, Tensor::of({1.F})}}), "cannot feed");
  EXPECT_ERROR(session.eval(x, {{x, Tensor()}}), "cannot feed");
  EXPECT_ERROR(session.eval(x, {{x, good}, {x, good}}), "more than once");
  EXPECT_ERROR(session.eval(v.handle), "handle");
  EXPECT_ERROR(session.eval(GraphBuilder().scalar(1)), "another graph");
}

TEST(Session, NeverWritesOverAFeedAConstantOrARead) {
  for (const int gpus : {0, 1}) {
    GraphBuilder g;
    const Output x = g.placeholder(DType::float32, {});
    const Variable v = g.variable(g.scalar(3.F));
    const Output before = g.read(v);
    const Output update = g.assign_add(v, g.add(g.neg(x), g.neg(g.scalar(1.F))));
    const Output negated = g.neg(g.read(v));
    const Devices devices = virtual_gpus(gpus);
    Session session(g, devices);
    const Tensor fed = Tensor::scalar(4.F).to(devices.memory(gpus));
    for (int round = 0; round < 2; ++round) {
      session.run({g.initializer()});
      const auto values = session.run({before, update, negated}, {{x, fed}});
      EXPECT_THAT(values[0].to_doubles(), ElementsAre(3));
      EXPECT_THAT(values[2].to_doubles(), ElementsAre(2));
      EXPECT_THAT(session.eval(before).to_doubles(), ElementsAre(-2));
    }
  }
}

TEST(Session, SurvivesAFailedStep) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {});
  const Variable v = g.variable(g.scalar(1.F), "v");
  const Output value = g.read(v);
  const Output init = g.initializer();
  const Scope checked =
      g.after({g.assert_that(g.greater(x, g.scalar(0.F)), "x must be positive", {x}, "check")});
  const Output update = g.assign_sub(v, x);
  Session session(g, virtual_gpus(1));
  EXPECT_ERROR(session.eval(value), "FailedPrecondition: .*'v' has no value");
  session.eval(init);
  EXPECT_ERROR(session.eval(update, {{x, Tensor::scalar(-2.F)}}),
               "'check' .*x must be positive .-2.");
  session.eval(update, {{x, Tensor::scalar(5.F)}});
  EXPECT_THAT(session.eval(value).to_doubles(), ElementsAre(-4));
}

TEST(Session, ChecksACallbacksResultsAndPassesOnItsExceptions) {
  GraphBuilder g;
  const auto callback = [&](const HostFunction& function) {
    return g.host_callback(function, {}, {{DType::float32, {}}})[0];
  };
  const Output wrong = callback([](const auto&) { return std::vector{Tensor::scalar(1)}; });
  const Output throws =
      callback([](const auto&) -> std::vector<Tensor> { throw std::out_of_range("mine"); });
  Session session(g, virtual_gpus(1));
  EXPECT_ERROR(session.eval(wrong), "result 0 is int32");
  EXPECT_THROW(session.eval(throws), std::out_of_range);
}

TEST(Session, RunsNestedBodiesWithTheirEffects) {
  GraphBuilder g;
  const Output n = g.placeholder(DType::int64, {});
  const Variable odd = g.variable(g.scalar(std::int64_t{0}));
  const Output one = g.scalar(std::int64_t{1});
  // Sums 0..n-1, and counts the odd ones on the side.
  const auto step = [&](const Outputs& state) -> Outputs {
    g.cond(state[2], [&] { return Outputs{g.assign_add(odd, one)}; }, [] { return Outputs(); });
    return {g.add(state[0], one), g.add(state[1], state[0]), g.equal(state[2], g.scalar(false))};
  };
  const Output zero = g.scalar(std::int64_t{0});
  const Output sum = g.while_loop([&](const Outputs& state) { return g.less(state[0], n); }, step,
                                  {zero, zero, g.scalar(false)})[1];
  const Output count = g.read(odd);
  Session session(g, virtual_gpus(1));
  session.eval(g.initializer());
  EXPECT_THAT(session.eval(sum, {{n, Tensor::scalar(std::int64_t{0})}}).to_doubles(),
              ElementsAre(0));
  EXPECT_THAT(session.eval(sum, {{n, Tensor::scalar(std::int64_t{7})}}).to_doubles(),
              ElementsAre(21));
  EXPECT_THAT(session.eval(count).to_doubles(), ElementsAre(3));
}

TEST(Session, AFunctionIsSoftAndPrefersItsCaller) {
  GraphBuilder g;
  const Scope second = g.device("GPU:1");
  const auto body = [&](const Outputs& in) {
    return Outputs{g.on("GPU:7", [&] { return g.neg(in[0], "missing"); }), g.neg(in[0], "free")};
  };
  g.call(body, {g.scalar(1.F)}, "f");
  Session session(g, virtual_gpus(2));
  EXPECT_EQ(brief(session.placement("f/missing").device), "GPU:1");
  EXPECT_EQ(session.placement("f/free").reason, "Its function is called on GPU:1.");
}

TEST_P(GpuSession, MayBeRunFromSeveralThreads) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {});
  const Variable total = g.variable(g.scalar(0.F));
  const Output y = g.on("GPU:1", [&] { return g.square(x); });
  const Output update = g.assign_add(total, y);
  const Output value = g.read(total);
  Session session(g, *gpus, {.soft_placement = true});
  session.eval(g.initializer());
  std::vector<std::jthread> threads;
  for (const float mine : {1.F, 2.F, 3.F, 4.F}) {
    threads.emplace_back([&, mine] {
      for (int i = 0; i < 200; ++i) {
        ASSERT_THAT(session.run({y, update}, {{x, Tensor::scalar(mine)}})[0].to_doubles(),
                    ElementsAre(mine * mine));
      }
    });
  }
  threads.clear();
  EXPECT_THAT(session.eval(value).to_doubles(), ElementsAre(200 * 30));
}

// Threads pass the executor's idle state to one another, and free each other's small buffers.
TEST(Session, FusedOpsAndPlannedLoopsMayBeRunFromSeveralThreads) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {Shape::kUnknown});
  const Output y =
      g.while_loop([&](const Outputs& now) { return g.less(now[0], g.scalar(40)); },
                   [&](const Outputs& now) {
                     return Outputs{g.add(now[0], g.scalar(1)), g.add(now[1], g.scalar(1.F))};
                   },
                   {g.scalar(0), g.add(g.square(x), g.constant({0.F, 1.F}))})[1];
  Session session(g, virtual_gpus(0));
  std::mutex mutex;
  Tensor last;
  std::vector<std::jthread> threads;
  for (const float mine : {1.F, 2.F, 3.F, 4.F}) {
    threads.emplace_back([&, mine] {
      for (int i = 0; i < 200; ++i) {
        if (i % 16 == 0) {
          EXPECT_ERROR(session.eval(y, {{x, Tensor::of({1.F, 2.F, 3.F})}}), "InvalidArgument");
        }
        Tensor result = session.eval(y, {{x, Tensor::of({mine, mine})}});
        ASSERT_THAT(result.to_doubles(), ElementsAre(mine * mine + 40, mine * mine + 41));
        const std::scoped_lock lock(mutex);
        std::swap(last, result);
      }
    });
  }
  threads.clear();
}

TEST(Session, StateIsNotConfusedByNamesOrByGrowth) {
  GraphBuilder g;
  const Output outer = g.neg(g.constant({1.F, 2.F}, "layer/w"));
  const Output inner = g.call(
      [&](const Outputs&) { return Outputs{g.neg(g.constant({7.F}, "w"))}; }, {}, "layer")[0];
  const auto always = [&](const GraphBuilder::Branch& branch) {
    return g.cond(g.scalar(true), branch, branch);
  };
  const Output noise = always([&] {
    return always([&] { return Outputs{g.random_normal(g.indices({4}), DType::float32, 1)}; });
  })[0];
  Session session(g, virtual_gpus(1));
  EXPECT_THAT(session.run({outer, inner})[1].to_doubles(), ElementsAre(-7));
  const std::vector<double> first = session.eval(noise).to_doubles();
  session.run(always([&] { return Outputs{outer}; }));
  EXPECT_NE(session.eval(noise).to_doubles(), first);
}

TEST(Session, ANewNodeThatCannotBePlacedSparesTheOldOnes) {
  GraphBuilder g;
  const Output old = g.scalar(1.F);
  Session session(g, virtual_gpus(1));
  const Output bad = g.on("GPU:3", [&] { return g.neg(old); });
  EXPECT_ERROR(session.eval(bad), "asks for GPU:3");
  EXPECT_THAT(session.eval(old).to_doubles(), ElementsAre(1));
  g.set_device(bad, "GPU:0");
  EXPECT_THAT(session.eval(bad).to_doubles(), ElementsAre(-1));
}

TEST(Session, ALoopVariableKeepsItsShape) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, Shape::unknown());
  const Output y = g.while_loop(
      [&](const Outputs& s) { return g.less(s[0], g.scalar(1)); },
      [&](const Outputs& s) { return Outputs{g.add(s[0], g.scalar(1)), g.add(s[1], x)}; },
      {g.scalar(0), g.scalar(1.F)})[1];
  EXPECT_ERROR(Session(g, virtual_gpus(0)).eval(y, {{x, Tensor::of({1.F, 2.F})}}),
               "now has shape .2.");
}

TEST(Session, ResultsOutliveItAndFeedAnother) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {});
  const Output y = g.square(x);
  const Tensor left =
      Session(g, virtual_gpus(1)).eval(y, {{x, Tensor::scalar(3.F)}}, {.fetch_to_host = false});
  EXPECT_FALSE(left.on_host());
  EXPECT_THAT(Session(g, virtual_gpus(1)).eval(y, {{x, left}}).to_doubles(), ElementsAre(81));
}

TEST(Session, ALongChainNeedsNoRecursionAndOneBuffer) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {1024});
  Output y = x;
  for (int i = 0; i < 50'001; ++i) y = g.neg(y);
  const Devices devices = virtual_gpus(1);
  EXPECT_EQ(
      Session(g, devices).eval(y, {{x, Tensor::filled(DType::float32, {1024}, 2)}}).to_doubles()[0],
      -2);
  EXPECT_EQ(devices.memory(1).usage().peak_bytes, 4096);
}

TEST_P(GpuSession, PlacementChangesNoValueAndTracedCopiesArePlanned) {
  int refused = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    const RandomGraph graph(seed, static_cast<int>(seed % 3));
    // TensorFlow refuses a few of these too, even softly.
    if (!place(graph.g.shared()->graph, gpus->target(), {.soft = true}).problems.empty()) {
      ASSERT_LT(++refused, 20);
      continue;
    }
    Session plain(graph.g, virtual_gpus(0), {.soft_placement = true});
    Session spread(graph.g, *gpus, {.soft_placement = true});
    plain.eval(graph.init);
    spread.eval(graph.init);
    Trace trace;
    const auto expected = plain.run(graph.fetches, graph.feeds());
    const auto found = spread.run(graph.fetches, graph.feeds(), {.trace = &trace});
    for (size_t i = 0; i < found.size(); ++i)
      ASSERT_EQ(found[i].to_doubles(), expected[i].to_doubles());

    std::vector<Copy> planned = spread.copies(graph.fetches, graph.feeds());
    if (seed % 3 != 0) continue;  // Branches skip copies, and loops repeat them.
    ASSERT_EQ(planned.size(), trace.transfers.size());
    for (size_t i = 0; i < planned.size(); ++i) {
      planned[i].bytes = planned[i].bytes.value_or(*trace.transfers[i].copy.bytes);
      ASSERT_EQ(planned[i], trace.transfers[i].copy);
    }
  }
}

}  // namespace
}  // namespace placelab
