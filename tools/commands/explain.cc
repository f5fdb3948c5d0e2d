#include "tools/analysis/analyses.h"
#include "tools/commands/commands.h"

namespace placelab {

Report explain(const ModelFile& file, const ModelOptions& options, const std::string& node) {
  const std::optional<Card> card = asked_card(options);
  Report report = open_report(Report::Command::explain,
                              std::make_shared<PlacedModel>(file, options, make_target(options)));
  if (report.placed()) {
    find_placement_notes(report);
    find_bodies(report);
    find_slow_rnns(report);
    std::optional<PricedStep> price;
    if (card && !options.live.is_dataset()) {
      price = price_step(*report.model, *card);
      break_down(report, *price, *card);
      find_overflow(report, file, *card);
    }
    find_host_work(report);
    const bool is_known = price && price->unknowns.empty();
    if (report.runs_if_it_fits())
      find_waste(report, is_known ? &*price : nullptr, card ? &*card : nullptr);
  }
  if (!node.empty()) trace_node(report, node);
  find_warnings(report, file);
  add_live_findings(report, file, card ? &*card : nullptr);
  conclude(report, file);
  return report;
}

}  // namespace placelab
