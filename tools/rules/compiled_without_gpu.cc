#include "tools/rules/rule.h"
#include "tools/rules/with_xla.h"

namespace placelab::rules {
namespace {

Findings check_compiled_without_gpu(const Subject& subject) {
  const Subject::WithXla* compiled = subject.live.compiled_elsewhere ? subject.with_xla() : nullptr;
  if (compiled == nullptr) return {};
  Finding finding{
      .title =
          "This model was compiled on a machine with no GPU, so XLA is off here. On the target, "
          "jit_compile='auto' turns it on, and XLA ",
      .fix = "To see that step, compile the model inside placelab.target(), or give xla=True."};
  if (compiled->report.runs()) {
    finding.title += "would compile this step.";
    add_times_with_xla(subject, finding);
    return {std::move(finding)};
  }
  const Finding& error = *compiled->report.with(Severity::error)[0];
  finding.severity = Severity::warning;
  finding.title += "would fail. " + error.title;
  finding.fix = error.fix;
  finding.gist = "once it is compiled on a GPU machine it will fail, as " + error.gist;
  finding.layers = compiled->report.model->layers().names(error.nodes);
  return {std::move(finding)};
}

}  // namespace

Rule compiled_without_gpu() {
  return {.entries = {{"compiled_without_gpu", R"(
The model was compiled outside `placelab.target()` on a machine with no GPU, where `jit_compile="auto"` means off. The finding says
what XLA would do on the target, and is a warning if the step would then fail. With `--machine`, the verdict has both times.
)"}},
          .stage = Stage::context,
          .check = check_compiled_without_gpu,
          .is_advice = false};
}

}  // namespace placelab::rules
