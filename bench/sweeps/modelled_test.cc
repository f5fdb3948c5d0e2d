#include <gtest/gtest.h>

#include "bench/sweeps/points.h"
#include "tools/analysis/price.h"

namespace placelab::bench {
namespace {

Sweep sweep_named(std::string_view name) {
  const std::vector<Sweep> all = sweeps(false);
  return *std::ranges::find(all, name, &Sweep::name);
}

// The op of the sweep "conv_channels", as TensorFlow would write it.
std::string convolution_file(int channels) {
  const auto placeholder = [&](std::string_view name, int first, int second, int third) {
    return fmt::format(
        R"(node {{ name: "{}" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
           attr {{ key: "shape" value {{ shape {{ dim {{ size: {} }} dim {{ size: {} }}
                                               dim {{ size: {} }} dim {{ size: {} }} }} }} }} }})",
        name, first, second, third, channels);
  };
  return placeholder("x", 1, 28, 28) + placeholder("w", 3, 3, channels) +
         R"(node { name: "y" op: "Conv2D" input: ["x", "w"]
                   attr { key: "T" value { type: DT_FLOAT } }
                   attr { key: "strides" value { list { i: [1, 1, 1, 1] } } }
                   attr { key: "padding" value { s: "SAME" } } })";
}

// On the GPU's own clock. TensorFlow's host takes longer to start a kernel than the runtime's.
double explained_us(int channels, const std::string& machine) {
  const ModelOptions options{.grappler = false, .machine = machine, .tf32 = false};
  const PlacedModel model(ModelFile::from_bytes(convolution_file(channels)), options,
                          make_target(options));
  double time_us = 0;
  for (const TaskGraph::Task& task : price_step(model, choose_card(options)).step.graph.tasks)
    time_us += task.times[1].run_us;
  return time_us;
}

TEST(ModelledSweeps, GiveAnOpTheTimeThatExplainGivesIt) {
  const Sweep sweep = sweep_named("conv_channels");
  for (const std::string machine : {"t4", "a100", "rtx4090"}) {
    // What the step adds to its kernel is the same for every size.
    const auto rest_us = [&](int channels) {
      GraphBuilder graph;
      const Workload workload = sweep.build(graph, "3×3", channels);
      return modelled_us(graph, workload, session_card(machine), 1, sweep.modes[0],
                         Policy::tensorflow) -
             explained_us(channels, machine);
    };
    EXPECT_NEAR(rest_us(32), 5, 5) << machine;
    for (const int channels : {64, 128, 512})
      EXPECT_NEAR(rest_us(channels), rest_us(32), 1e-6) << machine << " " << channels;
  }
}

TEST(ModelledSweeps, NeverFallAsTheWorkGrows) {
  std::vector<Card> cards;
  for (const std::string& name : card_names()) cards.push_back(session_card(name));
  for (const Sweep& sweep : sweeps(true)) {
    for (const std::string& variant : sweep.variants) {
      std::map<std::string, double> last_us;
      for (const std::int64_t size : sweep.sizes) {
        // Filling larger inputs would take most of the time.
        if (size > (sweep.x_label == "n" ? 1024 : 1 << 20)) continue;
        GraphBuilder graph;
        const Workload workload = sweep.build(graph, variant, size);
        for (const Card& card : cards) {
          for (const Mode& mode : sweep.modes) {
            const std::string line =
                fmt::format("{}, {}, {}, {}", sweep.name, variant, mode.name, card.name);
            const double time_us = modelled_us(graph, workload, card, 1, mode, Policy::tensorflow);
            EXPECT_GE(time_us, std::exchange(last_us[line], time_us)) << line << " at " << size;
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace placelab::bench
