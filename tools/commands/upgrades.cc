// Findings that another version of TensorFlow would not have.
#include "tools/analysis/wording.h"
#include "tools/commands/conclude.h"
#include "tools/tensorflow/catalog_file.h"

namespace placelab {
namespace {

class KernelsByRelease {
 public:
  // A GPU kernel that works in host memory would mend nothing.
  bool has(Release release, const Node& node, Symbol device, bool in_xla) {
    const auto [entry, added] = ops_.try_emplace({release, Symbol(node.op).str()});
    if (added) entry->second = builtin_op(release, node.op);
    const TensorFlowCatalog& catalog = entry->second;
    if (in_xla) return catalog.xla.find(node, device) != nullptr;
    const KernelDef* kernel = catalog.find(node, device);
    return kernel != nullptr && (device == "CPU" || !catalog.works_on_host(node, kernel));
  }

 private:
  std::map<std::pair<Release, std::string>, TensorFlowCatalog> ops_;
};

// Those that the finding is about, or that hold its nodes back.
Nodes suspects_of(const PlacedModel& model, const Finding& finding) {
  Nodes ids = finding.nodes;
  for (const NodeId id : finding.nodes) {
    if (!model.placed() || model.placement.nodes[id].reason.code != ReasonCode::colocated_no_kernel)
      continue;
    if (const NodeId cause = model.placement.nodes[id].reason.cause; cause != kNoNode)
      ids.push_back(cause);
  }
  for (const Problem& problem : model.placement.problems) {
    if (problem.message == finding.title)
      ids.insert(ids.end(), problem.ends.begin(), problem.ends.end());
  }
  return ids;
}

}  // namespace

void add_upgrades(Report& report) {
  const PlacedModel& model = *report.model;
  const Target& target = model.placement.target;
  const TensorFlowCatalog& own = catalog_of(target);
  // No newer ROCm build is known, and a CPU build gains no GPU kernel by an upgrade.
  const std::optional<Release> version = Release::parse(own.version);
  if (!version || own.build != "CUDA" || version >= newest_release()) return;
  const Symbol device(target.matching({.type = Symbol("GPU")}).empty() ? "CPU" : "GPU");
  KernelsByRelease kernels;
  for (Finding& finding : report.findings) {
    const bool in_xla = finding.code == "xla_no_kernel";
    if (!in_xla && finding.code != "off_gpu" && !finding.code.starts_with("no_kernel")) continue;
    Nodes lacking = suspects_of(model, finding);
    std::erase_if(lacking, [&](NodeId id) {
      // An op that asked for the CPU stays there.
      return (in_xla ? own.xla : own).find(model.node(id), device) != nullptr ||
             (!in_xla && DeviceName::request(model.node(id).device).type == "CPU");
    });
    std::optional<Release> since;
    for (const Release release : builtin_releases()) {
      if (lacking.empty() || release.rocm || release <= *version) continue;
      const bool mends = std::ranges::all_of(
          lacking, [&](NodeId id) { return kernels.has(release, model.node(id), device, in_xla); });
      since = mends ? std::optional(since.value_or(release)) : std::nullopt;
    }
    if (!since) continue;
    finding.fix = fmt::format(
        "Upgrade to TensorFlow {} or later, where {} has {} kernel for this.{}{}", since->name(),
        model.node(lacking[0]).op, in_xla ? "an XLA" : "a " + device.str(),
        finding.fix.empty() ? "" : " If you cannot: ", finding.fix);
  }
}

}  // namespace placelab
