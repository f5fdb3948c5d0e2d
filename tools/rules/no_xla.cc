#include "tools/rules/rule.h"
#include "tools/rules/with_xla.h"

namespace placelab::rules {
namespace {

Finding blocked_by_layers(const Subject& subject) {
  const Report& report = subject.report;
  const std::vector<std::string> layers = subject.live.xla_blockers();
  const bool is_one = layers.size() == 1;
  const std::string named = fmt::format("the layer{} {}", is_one ? "" : "s", listed(layers));
  Finding finding{
      .severity = Severity::warning,
      .title = fmt::format("Keras turns XLA off for the whole model, because of {}.", named),
      .fix = fmt::format("Apply {} in the tf.data pipeline instead.",
                         is_one ? "that layer" : "those layers"),
      .layers = layers};
  if (report.command == Report::Command::fit) return finding;  // Its notes say that XLA is off.
  add_nodes_of_layers(report, finding);
  const char* ending = is_one ? "s" : "";
  const bool runs_on_cpu =
      report.command == Report::Command::explain &&
      std::ranges::any_of(finding.nodes, [&](NodeId id) { return subject.model.on_cpu(id); });
  finding.gist = runs_on_cpu
                     ? fmt::format("{0} run{1} on the CPU and keep{1} XLA off", named, ending)
                     : fmt::format("{} keep{} XLA off", named, ending);
  if (finding.cost_us)
    finding.evidence = {
        fmt::format("{} {}. What XLA would save on the rest comes on top.",
                    is_one ? "The layer itself takes" : "The layers themselves take",
                    share_text(report, *finding.cost_us))};
  return finding;
}

Findings check_no_xla(const Subject& subject) {
  const LiveFacts& live = subject.live;
  if (!subject.placement.target.has_gpu() || live.functions_run_eagerly) return {};
  if (!live.xla_blockers().empty()) return {blocked_by_layers(subject)};
  if (!live.leaves_xla_off() || live.compiled_elsewhere) return {};
  Finding finding{
      .title = "XLA is off, since the model has jit_compile=False.",
      .evidence = {"A model that was saved on a machine with no GPU keeps that setting."},
      .fix =
          "If you did not choose that, compile it again on the GPU machine, with "
          "jit_compile='auto'."};
  add_times_with_xla(subject, finding);
  return {std::move(finding)};
}

}  // namespace

Rule no_xla() {
  return {.entries = {{"no_xla", R"(
Keras turns XLA off for the whole model if one layer does not support it, such as `RandomRotation` or `StringLookup`. Apply
that layer in the pipeline. The cost is the layer's own time: what XLA would save on the rest is not part of it.
As a note, it says that the model has `jit_compile=False`. A model that was saved where there is no GPU keeps that setting.
)"}},
          .stage = Stage::live,
          .check = check_no_xla,
          .is_advice = false};
}

}  // namespace placelab::rules
