// Kernels that exist, and will fail on a node's attributes.
#include <map>

#include "core/ops/refusals.h"
#include "tools/analysis/analyses.h"

namespace placelab {

void find_refusals(Report& report) {
  using records::Refusal;
  const PlacedModel& model = *report.model;
  const Target& target = model.placement.target;
  std::map<std::tuple<const Refusal*, std::string_view, int>, size_t> positions;
  for (const NodeId id : model.step_nodes) {
    const FlatNode& node = model.node(id);
    if (node.op.record().refusals.empty() || !model.runs(id)) continue;
    const Symbol type = target.devices()[model.placement.nodes[id].device].type;
    const int kernel = node.compiled   ? (type == "CPU" ? Refusal::kXlaOnCpu : Refusal::kXlaOnGpu)
                       : type == "CPU" ? Refusal::kCpu
                       : type == "GPU" ? Refusal::kGpu
                                       : 0;
    for (const Refusal* refusal : node.op.record().refusals) {
      if ((refusal->kernels & kernel) == 0 || !refusal->applies(model.placement.graph, node) ||
          (refusal->when == Refusal::When::deterministic && !model.options.deterministic))
        continue;
      const auto [position, added] =
          positions.try_emplace({refusal, node.op.view(), kernel}, report.findings.size());
      if (added) {
        // Whether oneDNN is on depends on the CPU, which is not known.
        const bool certain = refusal->when != Refusal::When::without_onednn;
        report.findings.push_back(
            {.code = certain ? "kernel_refuses" : kMayBeRefused,
             .severity = certain ? Severity::error : Severity::warning,
             .title = fmt::format("'{}' {}: {} kernel for {} cannot {}.", node.name,
                                  certain ? "will fail" : "fails where oneDNN is off",
                                  node.compiled ? "XLA's" : fmt::format("the {}'s", type), node.op,
                                  refusal->what),
             .fix = std::string(refusal->fix),
             .gist = fmt::format("a kernel {} {}", certain ? "refuses" : "may refuse",
                                 model.layers().subject({id}))});
      }
      report.findings[position->second].nodes.push_back(id);
    }
  }
}

}  // namespace placelab
