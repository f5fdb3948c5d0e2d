#include <map>

#include "core/ops/refusals.h"
#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

int kind_of_kernel(Symbol device, bool is_compiled) {
  using records::Refusal;
  if (is_compiled) return device == "CPU" ? Refusal::kXlaOnCpu : Refusal::kXlaOnGpu;
  if (device == "CPU") return Refusal::kCpu;
  return device == "GPU" ? Refusal::kGpu : 0;
}

Findings check_kernel_refuses(const Subject& subject) {
  using records::Refusal;
  const PlacedModel& model = subject.model;
  Findings found;
  const Target& target = model.placement.target;
  std::map<std::tuple<const Refusal*, std::string_view, int>, size_t> positions;
  for (const NodeId id : model.step_nodes) {
    const FlatNode& node = model.node(id);
    if (node.op.record().refusals.empty() || !model.runs(id)) continue;
    const Symbol type = target.devices()[model.placement.nodes[id].device].type;
    const int kernel = kind_of_kernel(type, node.compiled);
    for (const Refusal* refusal : node.op.record().refusals) {
      if ((refusal->kernels & kernel) == 0 || !refusal->applies(model.placement.graph, node) ||
          (refusal->when == Refusal::When::deterministic && !model.options.deterministic))
        continue;
      const auto [position, added] =
          positions.try_emplace({refusal, node.op.view(), kernel}, found.size());
      if (added) {
        // Whether oneDNN is on depends on the CPU, which is not known.
        const bool certain = refusal->when != Refusal::When::without_onednn;
        found.push_back(
            {.code = certain ? "kernel_refuses" : "kernel_may_refuse",
             .severity = certain ? Severity::error : Severity::warning,
             .title = fmt::format("'{}' {}: {} kernel for {} cannot {}.", node.name,
                                  certain ? "will fail" : "fails where oneDNN is off",
                                  node.compiled ? "XLA's" : fmt::format("the {}'s", type), node.op,
                                  refusal->what),
             .fix = std::string(refusal->fix),
             .gist = fmt::format("a kernel {} {}", certain ? "refuses" : "may refuse",
                                 model.layers().subject({id}))});
      }
      found[position->second].nodes.push_back(id);
    }
  }
  return found;
}

}  // namespace

Rule kernel_refuses() {
  return {.entries = {{"kernel_refuses", R"(
The op has a kernel on its device, which [will refuse its attributes](what-runs.md#kernels-that-refuse-their-attributes), such as pooling over channels on a GPU.
)"},
                      {"kernel_may_refuse", R"(
The same on a CPU where oneDNN is off, as for a convolution with channels first.
)"}},
          .stage = Stage::running,
          .check = check_kernel_refuses,
          .is_advice = false};
}

}  // namespace placelab::rules
