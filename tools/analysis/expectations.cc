#include <fnmatch.h>

#include "tools/analysis/commands.h"
#include "tools/analysis/spellings.h"

namespace placelab {

std::vector<std::string> misplaced(
    const Report& report, const std::vector<std::pair<std::string, std::string>>& expected) {
  const PlacedModel& model = *report.model;
  std::vector<std::string> faults;
  for (const Finding* problem : report.with(Severity::error))
    faults.push_back(problem->title + " " + problem->fix);
  if (!faults.empty()) return faults;
  const std::vector<bool> in_step = model.marks(model.step_nodes);
  for (const auto& [pattern, device] : expected) {
    const std::string wanted = to_string(typed_device(device));
    // A saver's nodes have their variables' names in theirs, so they count only if no other fits.
    std::array<std::vector<NodeId>, 2> fitting;
    const std::string tail = "*/" + pattern;
    for (NodeId id = 0; id < model.placement.graph.size(); ++id) {
      const FlatNode& node = model.node(id);
      const bool fits = node.name == pattern ||
                        fnmatch(pattern.c_str(), node.name.c_str(), 0) == 0 ||
                        fnmatch(tail.c_str(), node.name.c_str(), 0) == 0;
      if (fits && !node.generated) fitting.at(in_step[id] ? 0 : 1).push_back(id);
    }
    if (fitting[0].empty() && fitting[1].empty())
      faults.push_back(fmt::format("No node fits '{}'.", pattern));
    for (const NodeId id : fitting.at(fitting[0].empty() ? 1 : 0)) {
      const NodePlacement node = model.placement.describe(id);
      if (!node.is_on(wanted))
        faults.push_back(fmt::format("'{}' is on {}, not {}. {}", node.name,
                                     model.placement.target.brief(model.placement.nodes[id].device),
                                     device, node.reason));
    }
  }
  return faults;
}

}  // namespace placelab
