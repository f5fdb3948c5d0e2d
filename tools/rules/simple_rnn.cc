#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

// A live model has its layers. In a graph, Keras's name for the cell shows them.
Finding simple_layers(const Subject& subject) {
  Finding finding;
  for (const LiveFacts::Layer& layer : subject.live.layers) {
    const bool is_simple = layer.kind == "SimpleRNN" || layer.cell == "SimpleRNNCell";
    if (is_simple && !has(finding.layers, layer.name)) finding.layers.push_back(layer.name);
  }
  if (!subject.live.is_keras_model() && subject.report.command == Report::Command::explain) {
    const PlacedModel& model = subject.model;
    finding.layers = model.layers().names(model.running([&](NodeId id) {
      return model.node(id).name.find("/simple_rnn_cell") != std::string::npos && !model.on_cpu(id);
    }));
  }
  return finding;
}

Findings check_simple_rnn(const Subject& subject) {
  if (!subject.placement.target.has_gpu() || !subject.report.placed()) return {};
  Finding finding = simple_layers(subject);
  if (finding.layers.empty()) return {};
  finding.gist = fmt::format(
      "SimpleRNN has no cuDNN kernel, so in {} each time step starts its own small kernels",
      listed(finding.layers));
  finding.title = sentence(finding.gist);
  finding.fix =
      "Try layers.GRU with its default options, which cuDNN runs in one call. It is another "
      "model, with three times the weights, so train it anew.";
  add_nodes_of_layers(subject.report, finding);
  if (finding.cost_us)
    finding.evidence = {
        fmt::format("That takes {}.", share_text(subject.report, *finding.cost_us))};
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
