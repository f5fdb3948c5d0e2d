#include "tools/analysis/batches.h"
#include "tools/rules/mixed_precision.h"
#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_out_of_memory(const Subject& subject) {
  const PlacedModel& model = subject.model;
  if (!subject.report.price || subject.report.price->certainly_fits != false) return {};
  const Breakdown& price = *subject.report.price;
  const Target& target = model.placement.target;
  const Breakdown::Peak& peak = *std::ranges::max_element(price.peaks, {}, [&](const auto& each) {
    const double share = each.bytes / each.capacity_bytes;
    return std::pair(share > 1 && !target.is_cpu(each.device), share);
  });
  const bool is_limited =
      !target.is_cpu(peak.device) && has(model.options.live.memory_limits, peak.capacity_bytes);
  Finding finding{

      .title = fmt::format("The step needs {}{} on {}, which {} {}.",
                           price.unknowns.empty() ? "" : "at least ", bytes_text(peak.bytes),
                           target.brief(peak.device), is_limited ? "the script limits to" : "has",
                           bytes_text(peak.capacity_bytes))};
  if (!peak.tensors.empty()) {
    const auto [tensor, bytes] = peak.tensors[0];
    finding.evidence = {fmt::format("The largest tensor at the peak has {}, and is from {}.",
                                    bytes_text(bytes), model.layers().subject({tensor.node}))};
  }
  const auto any = [&](const auto& test) { return !model.running(test).empty(); };
  if (price.is_tight) {
    finding.title += " That is tight: it is within the error of this estimate.";
  } else if (!price.runs_out) {
    finding.evidence.emplace_back("The host's memory is assumed. For your own, see --host.");
  }
  const bool is_mixed = any([&](NodeId id) { return is_16_bit(model.node(id)); });
  const std::optional<std::int64_t> batch =
      Batches(model, subject.file, {subject.card, 1}).largest(0);
  if (batch > 0) {
    finding.gist = fmt::format("the largest batch that fits is about {}{}", *batch,
                               is_mixed ? "" : ", and mixed precision would allow a larger one");
    finding.fix = fmt::format("Use a batch of at most {}.", *batch);
    if (!is_mixed) finding.fix += " Or use mixed precision. " + mixed_precision_steps(model);
  } else {
    finding.gist = batch && !price.is_tight ? "not even a batch of 1 would fit" : "";
    finding.fix = fmt::format(
        "Use {}a card with more memory. `placelab optimize` looks for a placement that fits.",
        batch ? "" : "smaller inputs, or ");
  }
  if (is_limited) finding.fix = "Raise the memory_limit, or remove it. Otherwise: " + finding.fix;
  const Subject::WithXla* compiled = subject.with_xla();
  const bool may_fit = compiled != nullptr && compiled->price && !compiled->price->runs_out;
  finding.severity = price.runs_out && !may_fit ? Severity::error : Severity::warning;
  return {std::move(finding)};
}

}  // namespace

Rule out_of_memory() {
  return {.entries = {{"out_of_memory", R"(
The step needs more than the device has, or than a watched script's `memory_limit`. The finding gives the largest batch that fits. It needs `--machine`.
It is an error. It is only a warning if the step is [tight](fit.md#reading-the-answer), if it is the host's assumed memory that is too small, or if the step would fit once it is compiled on the target.
)"}},
          .stage = Stage::step,
          .check = check_out_of_memory,
          .rank = Rank::first};
}

}  // namespace placelab::rules
