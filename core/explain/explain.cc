#include "core/explain/commands.h"
#include "core/explain/sections.h"
#include "core/explain/wording.h"

namespace placelab {

Report explain(const ModelFile& file, const ModelOptions& options, const std::string& node) {
  Report report = open_report(std::make_shared<Analysis>(file, options, make_target(options)));
  const size_t opening = report.sections.size();
  if (report.placed) {
    add_verdict(report);
    add_copies(report);
    add_bodies(report);
    for (Section& section : std::span(report.sections).subspan(opening)) {
      for (std::string& line : section.lines) line = abbreviated(std::move(line));
    }
  }
  if (!node.empty()) {
    report.sections.resize(opening);
    add_trace(report, node);
  }
  add_warnings(report);
  return report;
}

}  // namespace placelab
