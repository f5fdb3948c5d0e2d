#include "tools/commands/commands.h"
#include "tools/commands/conclude.h"
#include "tools/commands/repair.h"

namespace placelab {

void list_changes(Report& report, const PlacedModel& before) {
  std::map<std::string_view, const Graph*> graphs;
  for (const Site& site : before.placement.graph.sites)
    graphs[site.function ? site.function->name : std::string_view()] = site.body;
  for (const auto& [key, edit] : report.edits) {
    const Graph& graph = *graphs.at(key.function);
    if (edit.device)
      report.changes.push_back({key, true, graph[graph.find(key.node)].device.str(), *edit.device});
    for (const std::string& label : edit.dropped_labels)
      report.changes.push_back({key, false, label});
  }
}

Report fix(const ModelFile& file, const ModelOptions& options) {
  // Nothing is priced, but a target is refused alike by every command.
  asked_card(options);
  const Target target = make_target(options);
  const auto before = std::make_shared<PlacedModel>(file, options, target);
  Edits edits = find_repair(file, *before).value_or(Edits());
  Report report = rules::open_report(
      Report::Command::fix,
      edits.empty() ? before : std::make_shared<PlacedModel>(file, options, target, edits), file);
  report.edits = std::move(edits);
  list_changes(report, *before);
  conclude(report, {report, file});
  return report;
}

}  // namespace placelab
