#include "tools/analysis/commands.h"
#include "tools/analysis/price.h"
#include "tools/analysis/report.h"

namespace placelab {

Report explain(const ModelFile& file, const ModelOptions& options, const std::string& node) {
  const std::optional<Profile> profile = asked_profile(options);
  Report report = open_report(std::make_shared<Analysis>(file, options, make_target(options)));
  const size_t opening = report.sections.size();
  if (report.placed) {
    add_verdict(report);
    add_bodies(report);
    profile ? add_price(report, price_step(*report.analysis, *profile), *profile)
            : add_copies(report);
    abbreviate(report);
  }
  if (!node.empty()) {
    report.sections.resize(opening);
    add_trace(report, node);
  }
  add_warnings(report);
  return report;
}

}  // namespace placelab
