#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_runs_eagerly(const Subject& subject) {
  const LiveFacts& live = subject.live;
  if (!live.functions_run_eagerly && !live.run_eagerly) return {};
  const char* cause =
      live.functions_run_eagerly ? "run_functions_eagerly(True)" : "run_eagerly=True";
  return {{.severity = Severity::warning,
           .title = fmt::format("With {}, Python starts each op by itself.", cause),
           .evidence = {"The rest of this answer is for the same ops in a graph."},
           .fix = "Use that only for debugging.",
           .gist = fmt::format("with {}, it is slower than this estimate", cause)}};
}

}  // namespace

Rule runs_eagerly() {
  return {.entries = {{"runs_eagerly", R"(
The model was compiled with `run_eagerly=True`, or `tf.config.run_functions_eagerly` is on, so Python starts each op. Keep that for debugging.
)"}},
          .stage = Stage::live,
          .check = check_runs_eagerly};
}

}  // namespace placelab::rules
