#include "tools/rules/rule.h"
#include "tools/rules/traffic.h"

namespace placelab::rules {
namespace {

// What Keras wrote is not the user's to change, so it is a note, and only if it is costly.
std::optional<Finding> host_integers(const Report& report, bool by_keras) {
  constexpr std::int64_t kLongestShape = 64;
  const PlacedModel& model = *report.model;
  const Nodes ids = model.running([&](NodeId id) {
    const FlatNode& node = model.node(id);
    const auto is_data = [&](const TensorType& type) {
      return type.dtype == DType::int32 && (type.shape.elements() > kLongestShape ||
                                            (has_unknown_size(type) && type.shape.has_rank()));
    };
    return !node.compiled && does_work(node) && node.attrs.functions().empty() &&
           !node.op.is(Trait::host_callback) &&
           model.placement.works_on_host(id, model.placement.nodes[id].device) &&
           (std::any_of(node.outputs.begin(), node.outputs.end(), is_data) ||
            is_data(model.placement.graph.type(node.inputs[0]))) &&
           by_keras == (node.source.node != kNoNode &&
                        model.options.live.keras_int32.contains(
                            model.placement.graph.written(node.source).name));
  });
  if (ids.empty()) return std::nullopt;
  const Traffic traffic = traffic_of(model, {ids})[0];
  const std::string gist = model.layers().clause(ids, "compute") + " with int32 on the host";
  Finding finding{
      .title = sentence(gist),
      .nodes = ids,
      .evidence = {fmt::format("{} reports the GPU, but its int32 kernel works in host memory.",
                               model.node(ids[0]).op)},
      .fix = "Use int64 or float32 there, whose kernels work on the GPU.",
      .cost_us = cost_of(report, ids),
      .gist = gist};
  if (traffic.in + traffic.out > 0) finding.evidence.push_back(traffic.text());
  if (by_keras) {
    finding.evidence.emplace_back("It is Keras's own code.");
    finding.fix = "Inputs of int64 may avoid some of it. Under XLA, it all runs on the GPU.";
    const bool is_costly = finding.cost_us && share_of(report, *finding.cost_us) >= kWorthAWarning;
    return is_costly ? std::optional(std::move(finding)) : std::nullopt;
  }
  if (finding.cost_us && share_of(report, *finding.cost_us) < kWorthAWarning / 5)
    return std::nullopt;
  const bool large = std::any_of(ids.begin(), ids.end(), [&](NodeId id) {
    constexpr double kMany = 16 << 10;
    constexpr double kUsualBatch = 32;
    const TensorType& type = model.placement.graph.type(model.node(id).inputs[0]);
    return records::assumed_elements(type.shape) * (has_unknown_size(type) ? kUsualBatch : 1) >=
           kMany;
  });
  return weighed(report, std::move(finding), large || (traffic.in > 0 && traffic.large));
}

Findings check_host_int32(const Subject& subject) {
  if (!subject.placement.target.has_gpu()) return {};
  Findings found;
  for (const bool by_keras : {false, true}) {
    if (std::optional<Finding> finding = host_integers(subject.report, by_keras))
      found.push_back(std::move(*finding));
  }
  return found;
}

}  // namespace

Rule host_int32() {
  return {.entries = {{"host_int32", R"(
The op reports the GPU, but its int32 kernel works in host memory, since TensorFlow expects int32 to hold shapes.
Use int64 or float32. Tensors of up to 64 numbers are taken to be shapes, and are not reported.
Such work inside Keras's own layers and losses is reported as a note, and only if it takes at least 5% of the step.
)"}},
          .stage = Stage::step,
          .check = check_host_int32};
}

}  // namespace placelab::rules
