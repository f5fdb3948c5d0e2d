// Why one node is where it is, cause by cause.
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "tools/analysis/chains.h"
#include "tools/analysis/report.h"
#include "tools/analysis/wording.h"

namespace placelab {
namespace {

// A tensor's name will do, and so will the last part of a name if only one node, or only one in the
// step, has it.
NodeId find_node(const Analysis& analysis, const std::string& wanted) {
  const Placement& placement = analysis.placement;
  const std::string bare = wanted.substr(0, wanted.rfind(':'));
  for (const std::string& name : {wanted, bare}) {
    if (const NodeId id = placement.find(name); id != kNoNode) return id;
  }
  Suggestions near(bare);
  std::vector<NodeId> tails;
  const std::string tail = bare.starts_with("…/") ? bare.substr(bare.find('/')) : "/" + bare;
  for (NodeId id = 0; id < placement.graph.size(); ++id) {
    const FlatNode& node = placement.graph.nodes[id];
    if (node.generated) continue;
    near.consider(node.name);
    if (node.name.ends_with(tail)) tails.push_back(id);
  }
  if (tails.size() > 1) {
    const std::vector<bool> in_step = analysis.marks(analysis.step_nodes);
    std::erase_if(tails, [&](NodeId id) { return !in_step[id]; });
  }
  if (tails.size() != 1)
    throw Error(ErrorCode::not_found, "the model has no node '{}', nor just one that ends so.{}",
                wanted, near.question());
  return tails[0];
}

}  // namespace

void add_trace(Report& report, const std::string& name) {
  const Analysis& analysis = *report.analysis;
  const Placement& placement = analysis.placement;
  const NodeId start = find_node(analysis, name);
  Chains chains(placement);
  Section section{fmt::format("Why '{}' is where it is", analysis.node(start).name), {}, 50};
  std::vector<std::string> causes;
  std::unordered_set<NodeId> seen;
  for (NodeId id = start; id != kNoNode && seen.insert(id).second;) {
    const FlatNode& node = analysis.node(id);
    const auto& [device, kernel, group, reason] = placement.nodes[id];
    const NodePlacement described = placement.describe(id);
    causes.push_back(node.name);
    section.lines.push_back(fmt::format(
        "'{}' ({}) is on {}. {}", node.name, node.op,
        device == kNoDevice ? "no device" : placement.target.brief(device), described.reason));
    if (described.host_memory)
      section.lines.emplace_back("  It reports that device, and works in host memory.");
    const NodeId asker =
        node.device.empty() || node.asker.node == kNoNode ? id : placement.graph.flat(node.asker);
    if (asker != id)
      section.lines.push_back(
          fmt::format("  It has its request from '{}'.", analysis.node(asker).name));
    for (const Problem& problem : placement.problems) {
      if (device == kNoDevice &&
          (placement.nodes[problem.node].group == group || problem.node == asker))
        section.lines.push_back("  " + problem.message);
    }
    NodeId cause = reason.cause;
    if (cause != kNoNode && placement.nodes[cause].group == group) {
      for (const std::string& link : chains.sentences(id, cause))
        section.lines.push_back(fmt::format("  {}.", link));
    }
    // A body starts from where its call is.
    for (SiteId site = node.source.site;
         cause == kNoNode && site != 0 && reason.code == ReasonCode::caller;) {
      const Source owner = placement.graph.sites[site].owner;
      if (analysis.node(placement.graph.flat(owner)).is_call()) cause = placement.graph.flat(owner);
      site = owner.site;
    }
    id = cause;
  }
  report.add(std::move(section));

  Section copies{"Its copies", {}, Section::kAll};
  for (const Step* copy : analysis.copies) {
    if (copy->node == start || analysis.plan.slots[copy->inputs[0]].tensor.node == start)
      copies.lines.push_back(copy_text(analysis, *copy));
  }
  report.add(std::move(copies));
  report.details.emplace_back([causes = std::move(causes)](Json& out) { out["trace"] = causes; });
}

}  // namespace placelab
