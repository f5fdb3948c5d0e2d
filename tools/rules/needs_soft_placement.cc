#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_needs_soft_placement(const Subject& subject) {
  const PlacedModel& model = subject.model;
  const Placement& placement = subject.placement;
  if (!model.placed() || !model.options.soft || placement.entry != kNoNode) return {};
  const auto is_overruled = [&](NodeId id) { return model.is_overruled(id); };
  const auto is_broken = [&](const Tie& tie) {
    return placement.nodes[tie.user].device != placement.nodes[tie.other].device;
  };
  // Placing again takes long, and if soft placement did nothing it is not needed.
  if (std::ranges::none_of(placement.graph.sites[0].nodes, is_overruled) &&
      std::ranges::none_of(placement.ties, is_broken))
    return {};
  if (place(model.imported.graph, placement.target).problems.empty()) return {};
  return {{.severity = Severity::warning,
           .title = fmt::format("The model needs soft placement. {}", kSoftLoaders)}};
}

}  // namespace

Rule needs_soft_placement() {
  return {.entries = {{"needs_soft_placement", R"(
The model is placed only because [soft placement](what-runs.md#soft-and-strict-placement) is on. It fails in TensorFlow Serving.
)"}},
          .stage = Stage::running,
          .check = check_needs_soft_placement,
          .is_advice = false};
}

}  // namespace placelab::rules
