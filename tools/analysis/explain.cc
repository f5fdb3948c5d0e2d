#include "tools/analysis/analyses.h"
#include "tools/analysis/commands.h"

namespace placelab {

Report explain(const ModelFile& file, const ModelOptions& options, const std::string& node) {
  const std::optional<Profile> profile = asked_profile(options);
  Report report = open_report(Report::Command::explain,
                              std::make_shared<PlacedModel>(file, options, make_target(options)));
  if (report.placed()) {
    find_placement_notes(report);
    find_bodies(report);
    find_slow_rnns(report);
    if (profile) break_down(report, price_step(*report.model, *profile), *profile);
  }
  if (!node.empty()) trace_node(report, node);
  find_warnings(report);
  return report;
}

}  // namespace placelab
