// A step that does not fit, and the largest batch that would.
#include "tools/analysis/analyses.h"
#include "tools/analysis/costs.h"
#include "tools/analysis/wording.h"

namespace placelab {
namespace {

// 0 if not even one example fits. Empty if that is not known, or the batch cannot be changed.
std::optional<std::int64_t> largest_batch(const PlacedModel& model, const ModelFile& file,
                                          const Profile& profile) {
  ModelOptions options = model.options;
  const auto reopened = options.live.open_batch ? options.live.open_batch() : std::nullopt;
  if (reopened) options.batch = reopened->second;
  if (!options.batch || !options.inputs.empty()) return std::nullopt;
  std::int64_t fits = 0;
  for (std::int64_t too_large = *options.batch; fits + 1 < too_large;) {
    options.batch = fits + (too_large - fits) / 2;
    const PlacedModel smaller(reopened ? reopened->first : file, options, model.placement.target);
    const std::optional<bool> verdict =
        smaller.placed() ? price_step(smaller, profile).certainly_fits : std::nullopt;
    if (!verdict) return std::nullopt;
    (*verdict ? fits : too_large) = *options.batch;
  }
  // A batch that no input has open changes nothing.
  const bool is_open =
      std::any_of(model.step.shapes.begin(), model.step.shapes.end(), [&](const auto& given) {
        return given.second != model.imported.graph.type(given.first).shape;
      });
  return reopened || is_open ? std::optional(fits) : std::nullopt;
}

}  // namespace

void find_overflow(Report& report, const ModelFile& file, const Profile& profile) {
  const PlacedModel& model = *report.model;
  const Breakdown& price = *report.price;
  if (price.certainly_fits != false) return;
  const Breakdown::Peak& peak =
      *std::max_element(price.peaks.begin(), price.peaks.end(), [](const auto& a, const auto& b) {
        return a.bytes - a.capacity_bytes < b.bytes - b.capacity_bytes;
      });
  Finding finding{.code = kOutOfMemory,
                  .title = fmt::format(
                      "The step needs {}{} on {}, which has {}.",
                      price.unknowns.empty() ? "" : "at least ", bytes_text(peak.bytes),
                      model.placement.target.brief(peak.device), bytes_text(peak.capacity_bytes))};
  if (!peak.tensors.empty()) {
    const auto [tensor, bytes] = peak.tensors[0];
    finding.evidence = {fmt::format("The largest tensor at the peak has {}, and is from {}.",
                                    bytes_text(bytes), model.layers().subject({tensor.node}))};
  }
  const auto any = [&](const auto& test) { return !model.running(test).empty(); };
  if (any([&](NodeId id) { return model.node(id).compiled; }))
    finding.evidence.emplace_back("XLA's fusion is not modelled, and may save much of it.");
  const bool is_mixed = any([&](NodeId id) { return is_16_bit(model.node(id)); });
  const std::optional<std::int64_t> batch = largest_batch(model, file, profile);
  if (batch > 0) {
    finding.gist = fmt::format("the largest batch that fits is about {}{}", *batch,
                               is_mixed ? "" : ", and mixed precision would allow a larger one");
    finding.fix = fmt::format(
        "Use a batch of at most {}{}.", *batch,
        is_mixed ? "" : ", or keras.mixed_precision.set_global_policy('mixed_float16')");
  } else {
    finding.gist = batch ? "not even a batch of 1 would fit" : "";
    finding.fix = fmt::format(
        "Use {}a card with more memory. `placelab optimize` looks for a placement that fits.",
        batch ? "" : "smaller inputs, or ");
  }
  advise(report, std::move(finding), true);
}

}  // namespace placelab
