#include "tools/rules/gpu_work.h"
#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_table_rewrite(const Subject& subject) {
  const Report& report = subject.report;
  constexpr std::int64_t kLargeTable = 4 << 20;
  constexpr std::int64_t kSparse = 8;
  const PlacedModel& model = subject.model;
  const FlatGraph& graph = model.placement.graph;
  const auto table_of = [&](NodeId id) { return held_shape(graph, model.node(id).inputs[0]); };
  const Nodes lookups = model.running([&](NodeId id) {
    const FlatNode& node = model.node(id);
    return node.op.is(Trait::gathers) && !node.inputs.empty() && !node.outputs.empty() &&
           table_of(id).rank() == 2 && table_of(id).elements() >= kLargeTable / 4 &&
           node.outputs[0].shape.elements() < table_of(id).elements() / kSparse;
  });
  Findings found;
  for (const Nodes& group : grouped(lookups, [&](NodeId id) { return to_string(table_of(id)); })) {
    const Shape table = table_of(group[0]);
    const Nodes writers = model.running([&](NodeId id) {
      return does_work(model.node(id)) && written_shape(graph, model.node(id)) == table;
    });
    const auto any = [&](const auto& test) {
      return std::any_of(writers.begin(), writers.end(), test);
    };
    // A table that is also a product's weights has a gradient in every row.
    if (any([&](NodeId id) { return multiplies(model.node(id)); }) || !any([&](NodeId id) {
          using enum Trait;
          const FlatNode& node = model.node(id);
          return node.op.is(assigns, adds_to_variable);
        }))
      continue;
    const std::string& optimizer = model.options.live.optimizer;
    const std::string gist =
        fmt::format("{} rewrites the whole table of {}",
                    optimizer.empty() ? "the optimizer" : optimizer, model.layers().subject(group));
    Finding finding{.title = sentence(gist + " in every step"),
                    .nodes = group,
                    .evidence = {fmt::format("The table has {}, and a step looks up few of them.",
                                             counted(table[0], "row"))},
                    .fix =
                        "Train it with SGD without momentum, which writes only those rows, or use "
                        "a larger batch.",
                    .cost_us = cost_of(report, writers),
                    .gist = gist};
    if (finding.cost_us) finding.gist += ", which takes " + share_text(report, *finding.cost_us);
    if (!finding.cost_us || share_of(report, *finding.cost_us) >= 2 * kWorthAWarning)
      found.push_back(weighed(report, std::move(finding), table.elements() >= kLargeTable));
  }
  return found;
}

}  // namespace

Rule table_rewrite() {
  return {.entries = {{"table_rewrite", R"(
A lookup's gradient has a few rows, but Adam and most other Keras optimizers then rewrite the whole embedding table.
Train the table with SGD without momentum, or use a larger batch. With `--machine` it is reported from 10% of the step.
)"}},
          .stage = Stage::waste,
          .check = check_table_rewrite};
}

}  // namespace placelab::rules
