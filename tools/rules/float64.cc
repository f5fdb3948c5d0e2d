#include "tools/rules/gpu_work.h"
#include "tools/rules/rule.h"
#include "tools/rules/traffic.h"

namespace placelab::rules {
namespace {

std::string rate_of_float64(const Card* card) {
  if (card == nullptr || card->float64_divisor <= 1)
    return "GPUs do float64 at a half to a sixty-fourth of float32's rate.";
  const double divisor = card->float64_divisor;
  return fmt::format("The {} does float64 at {} of float32's rate.", card->gpu->name,
                     divisor == 2 ? "half" : fmt::format("1/{:g}", divisor));
}

Findings check_float64(const Subject& subject) {
  const Report& report = subject.report;
  const PlacedModel& model = subject.model;
  Nodes ids = model.running([&](NodeId id) {
    const FlatNode& node = model.node(id);
    return gives(node, DType::float64) && does_work(node) && is_on_gpu(model.placement, id) &&
           is_large(node.outputs[0]);
  });
  if (ids.empty()) return {};
  // The optimizer only follows the layers.
  Nodes products = ids;
  std::erase_if(products, [&](NodeId id) { return !multiplies(model.node(id)); });
  if (!products.empty()) ids = products;
  const std::string gist = model.layers().clause(ids, "compute") + " in float64";
  Finding finding{
      .title = sentence(gist),
      .nodes = ids,
      .evidence = {rate_of_float64(subject.card)},
      .fix = "Use float32. float64 often comes from a NumPy array, or from dtype='float64'.",
      .gist = gist};
  if (subject.price != nullptr) {
    finding.cost_us =
        gain_from_narrowing(model, *subject.price, *subject.card, DType::float64, DType::float32,
                            [](NodeId, const OpCost&) { return true; });
    finding.gist += ", which costs " + share_text(report, *finding.cost_us);
  }
  return {weighed(report, std::move(finding), !products.empty())};
}

}  // namespace

Rule float64() {
  return {.entries = {{"float64", R"(
A T4 computes float64 at a thirty-second of float32's rate, and an A100 at half. It often comes from a NumPy array. Use float32.
)"}},
          .stage = Stage::waste,
          .check = check_float64};
}

}  // namespace placelab::rules
