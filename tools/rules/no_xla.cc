// Joins what Python found in a live model to what the graph shows.
#include "tools/analysis/analyses.h"
#include "tools/analysis/costs.h"
#include "tools/analysis/wording.h"

namespace placelab {
namespace {

// Layers that keep XLA off often run on the CPU too, and one change mends both.
void word_no_xla(Report& report, Finding& finding) {
  const PlacedModel& model = *report.model;
  const auto is_within = [&](const Finding& other) {
    const std::vector<std::string> layers = model.layers().names(other.nodes);
    return other.code == kOffGpu && !layers.empty() &&
           std::all_of(layers.begin(), layers.end(),
                       [&](const auto& name) { return has(finding.layers, name); });
  };
  const bool on_cpu = std::erase_if(report.findings, is_within) > 0;
  const bool one = finding.layers.size() == 1;
  finding.gist =
      fmt::format("the layer{} {} {}keep{} XLA off", one ? "" : "s", listed(finding.layers),
                  !on_cpu ? ""
                  : one   ? "runs on the CPU and "
                          : "run on the CPU and ",
                  one ? "s" : "");
  if (finding.cost_us)
    finding.evidence.push_back(
        fmt::format("{} {}. What XLA would save on the rest comes on top.",
                    one ? "The layer itself takes" : "The layers themselves take",
                    share_text(report, *finding.cost_us)));
}

// Adds both times to the finding. A step that fits with XLA is not certain to run out of memory.
void compare_with_xla(Report& report, const PlacedModel& compiled, const Card& card,
                      Finding& finding) {
  const PricedStep price = price_step(compiled, card);
  if (!report.price->unknowns.empty() || !price.unknowns.empty()) return;
  const auto outcome = [](const Certainty& step, double time_us) {
    return step.runs_out ? std::string("does not fit") : "takes " + time_text(time_us);
  };
  finding.gist = fmt::format(
      "XLA is off, as in any model that was compiled with no GPU: the step {}, and {} with XLA",
      outcome(*report.price, report.price->time_us), outcome(price, price.time_us));
  finding.is_always_news = true;
  for (Finding& other : report.findings) {
    if (other.code == kOutOfMemory && !price.runs_out) other.severity = Severity::warning;
  }
}

Finding what_xla_changes(Report& report, const Card* card) {
  const PlacedModel& model = *report.model;
  const Report compiled =
      open_report(Report::Command::explain,
                  std::make_shared<PlacedModel>(*model.options.live.under_xla, model.options,
                                                model.placement.target));
  Finding finding{
      .code = "compiled_without_gpu",
      .title =
          "This model was compiled on a machine with no GPU, so XLA is off here. On the target, "
          "jit_compile='auto' turns it on, and XLA ",
      .fix = "To see that step, compile the model inside placelab.target(), or give xla=True."};
  if (compiled.runs()) {
    finding.title += "would compile this step.";
    if (card != nullptr && report.price) compare_with_xla(report, *compiled.model, *card, finding);
    return finding;
  }
  const Finding& error = *compiled.with(Severity::error)[0];
  finding.severity = Severity::warning;
  finding.title += "would fail. " + error.title;
  finding.fix = error.fix;
  finding.gist = "once it is compiled on a GPU machine it will fail, as " + error.gist;
  finding.layers = compiled.model->layers().names(error.nodes);
  return finding;
}

}  // namespace

void add_live_findings(Report& report, const ModelFile& file, const Card* card) {
  const PlacedModel& model = *report.model;
  const LiveFacts& live = model.options.live;
  if (live.under_xla && report.placed()) report.findings.push_back(what_xla_changes(report, card));
  const auto limit =
      std::ranges::find_if(live.memory_limits, [](double bytes) { return bytes > 0; });
  if (card == nullptr && limit != live.memory_limits.end())
    report.findings.push_back(
        {.code = "memory_limit",
         .title = fmt::format("The script limits a GPU to {:.0f} MiB.", *limit / 0x1p20),
         .fix = "To see whether the step fits in that, give --machine.",
         .is_advice = true});
  for (Finding finding : live.findings) {
    if (finding.code == kNoXla && live.may_have_lost_xla && card != nullptr && report.price) {
      ModelOptions options = model.options;
      options.xla = true;
      const Report compiled = open_report(
          report.command, std::make_shared<PlacedModel>(file, options, model.placement.target));
      if (compiled.runs()) compare_with_xla(report, *compiled.model, *card, finding);
    }
    if (!finding.layers.empty()) {
      finding.nodes = model.running([&](NodeId id) {
        return does_work(model.node(id)) &&
               has(finding.layers, std::string(model.layers().of(id).name));
      });
      if (!finding.nodes.empty()) finding.cost_us = cost_of(report, finding.nodes);
      if (finding.code == kNoXla && finding.severity == Severity::warning)
        word_no_xla(report, finding);
      if (finding.code == kNoCudnn && finding.cost_us)
        finding.evidence.push_back(fmt::format("It takes {}, one small kernel after another.",
                                               share_text(report, *finding.cost_us)));
    }
    report.findings.push_back(std::move(finding));
  }
}

}  // namespace placelab
