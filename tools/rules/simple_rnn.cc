#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_simple_rnn(const Subject& subject) {
  if (!subject.placement.target.has_gpu()) return {};
  Finding finding{.fix =
                      "Try layers.GRU with its default options, which cuDNN runs in one call. "
                      "It is another model, with three times the weights, so train it anew."};
  for (const LiveFacts::Layer& layer : subject.live.layers) {
    const bool is_simple = layer.kind == "SimpleRNN" || layer.cell == "SimpleRNNCell";
    if (is_simple && std::ranges::count(finding.layers, layer.name) == 0)
      finding.layers.push_back(layer.name);
  }
  if (finding.layers.empty()) return {};
  finding.gist = fmt::format(
      "the layer '{}' is a SimpleRNN, which has no cuDNN kernel and runs as small kernels, one "
      "time step after another",
      finding.layers[0]);
  finding.title = sentence(finding.gist);
  add_nodes_of_layers(subject.report, finding);
  if (finding.cost_us)
    finding.evidence = {fmt::format("It takes {}.", share_text(subject.report, *finding.cost_us))};
  return {weighed(subject.report, finding, true)};
}

}  // namespace

Rule simple_rnn() {
  return {.entries = {{"simple_rnn", R"(
Keras has no cuDNN kernel for a `SimpleRNN`, so each time step starts its own small kernels. A `GRU` does more arithmetic, and on a GPU is often faster. It is another model, and must be trained anew.
)"}},
          .stage = Stage::live,
          .check = check_simple_rnn};
}

}  // namespace placelab::rules
