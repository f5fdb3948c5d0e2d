#include <nlohmann/json.hpp>

#include "tools/analysis/commands.h"
#include "tools/analysis/price.h"
#include "tools/analysis/repair.h"
#include "tools/analysis/report.h"
#include "tools/analysis/wording.h"

namespace placelab {

void add_changes(Report& report, const Analysis& before, const Edits& edits, size_t shown) {
  std::map<std::string_view, const Graph*> graphs{{"", &before.imported.graph}};
  for (const Site& site : before.placement.graph.sites) {
    if (site.function) graphs[site.function->name] = &site.function->body;
  }
  Section section{"", {}, shown};
  Json changes = Json::array();
  for (const auto& [key, edit] : edits) {
    const std::string node =
        fmt::format("'{}'{}", key.node,
                    key.function.empty() ? "" : fmt::format(" in the function '{}'", key.function));
    const auto note = [&, &key = key](std::string_view field, std::string_view from,
                                      std::string_view to) {
      changes.push_back({{"node", key.node},
                         {"function", key.function},
                         {"field", field},
                         {"from", from},
                         {"to", to}});
    };
    if (edit.device) {
      const Graph& graph = *graphs.at(key.function);
      const Symbol old = graph[graph.find(key.node)].device;
      note("device", old.view(), *edit.device);
      section.lines.push_back(fmt::format("{} asks for {}{}.", node,
                                          edit.device->empty() ? "no device" : *edit.device,
                                          old.empty() ? "" : fmt::format(", instead of {}", old)));
    }
    for (const std::string& label : edit.dropped_labels) {
      note("colocation", label, "");
      section.lines.push_back(fmt::format("{} is no longer colocated with '{}'.", node, label));
    }
  }
  section.title = counted(std::ssize(changes), "change");
  if (shown > 0) report.add(std::move(section));
  report.details.emplace_back(
      [changes = std::move(changes)](Json& out) { out["changes"] = changes; });
}

Proposal fix(const ModelFile& file, const ModelOptions& options) {
  // Nothing is priced, but a target is refused alike by every command.
  asked_profile(options);
  const Target target = make_target(options);
  const auto before = std::make_shared<Analysis>(file, options, target);
  const std::optional<Edits> edits = find_repair(file, *before);
  const bool changes = edits && !edits->empty();
  Proposal result{
      open_report(changes ? std::make_shared<Analysis>(file, options, target, *edits) : before),
      edits.value_or(Edits())};
  Report& report = result.report;
  report.sections[0].lines.emplace_back(
      !edits    ? "No change of devices or colocation can place it, so nothing is written."
      : changes ? "With these changes it is placed."
                : "It is placed as it is, so nothing changes.");
  add_changes(report, *before, result.edits, 50);
  add_warnings(report, result.edits);
  return result;
}

}  // namespace placelab
