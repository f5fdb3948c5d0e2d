#include <fnmatch.h>

#include "tools/analysis/spellings.h"
#include "tools/commands/commands.h"

namespace placelab {
namespace {

bool fits(const std::string& pattern, const std::string& name) {
  return name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
         fnmatch(("*/" + pattern).c_str(), name.c_str(), 0) == 0;
}

// A pattern that spells out more letters is the more specific.
std::int64_t letters_in(const std::string& pattern) {
  return std::count_if(pattern.begin(), pattern.end(),
                       [](char letter) { return letter != '*' && letter != '?'; });
}

// A saver's nodes have their variables' names in theirs, so they count only if no other fits.
std::vector<NodeId> fitting(const PlacedModel& model, const std::vector<bool>& in_step,
                            const std::string& pattern) {
  std::array<std::vector<NodeId>, 2> found;
  for (NodeId id = 0; id < model.placement.graph.size(); ++id) {
    if (!model.node(id).generated && fits(pattern, model.node(id).name))
      found.at(in_step[id] ? 0 : 1).push_back(id);
  }
  return found.at(found[0].empty() ? 1 : 0);
}

// The verdict speaks of work and of variables. Constants, shapes and calls only follow those.
bool counts_in_verdict(const PlacedModel& model, NodeId id) {
  const FlatNode& node = model.node(id);
  return model.runs(id) && ((is_step_work(node) && !node.is_call()) || node.is_variable());
}

// The nodes that report the GPU and work on the host, each with the finding that says so.
std::map<NodeId, const Finding*> hidden_host_work(const Report& report) {
  std::map<NodeId, const Finding*> found;
  for (const Finding& finding : report.findings) {
    if (finding.code != "python_in_step" && finding.code != "host_int32") continue;
    for (const NodeId id : finding.nodes) found[id] = &finding;
  }
  return found;
}

}  // namespace

std::vector<std::string> misplaced(
    const Report& report, const std::vector<std::pair<std::string, std::string>>& expected) {
  const PlacedModel& model = *report.model;
  std::vector<std::string> faults;
  for (const Finding* problem : report.with(Severity::error))
    faults.push_back(problem->title + " " + problem->fix);
  if (!faults.empty()) return faults;
  const std::vector<bool> in_step = model.marks(model.step_nodes);
  const std::map<NodeId, const Finding*> on_host = hidden_host_work(report);
  std::vector<std::vector<NodeId>> matches;
  std::vector<std::int64_t> best(in_step.size(), -1);
  for (const auto& [pattern, device] : expected) {
    for (const NodeId id : matches.emplace_back(fitting(model, in_step, pattern)))
      best[id] = std::max(best[id], letters_in(pattern));
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    const auto& [pattern, device] = expected[i];
    const std::string wanted = to_string(typed_device(device));
    if (matches[i].empty()) faults.push_back(fmt::format("No node matches '{}'.", pattern));
    const bool has_work =
        std::ranges::any_of(matches[i], [&](NodeId id) { return counts_in_verdict(model, id); });
    for (const NodeId id : matches[i]) {
      if (best[id] > letters_in(pattern) || (has_work && !counts_in_verdict(model, id))) continue;
      const NodePlacement node = model.placement.describe(id);
      const auto hidden = model.on_cpu(id) ? on_host.end() : on_host.find(id);
      if (hidden != on_host.end()) {
        if (typed_device(device).type != "CPU")
          faults.push_back(fmt::format("'{}' works on the host, not on {}. {}", node.name, device,
                                       hidden->second->evidence[0]));
      } else if (!node.is_on(wanted)) {
        faults.push_back(fmt::format("'{}' is on {}, not {}. {}", node.name,
                                     model.placement.target.brief(model.placement.nodes[id].device),
                                     device, node.reason));
      }
    }
  }
  return faults;
}

}  // namespace placelab
