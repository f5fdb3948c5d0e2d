#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_variables_on_load(const Subject& subject) {
  const Graph& graph = subject.model.imported.graph;
  const auto pins_variable = [&](const Edits::value_type& edit) {
    return edit.first.function.empty() && edit.second.device &&
           graph[graph.find(edit.first.node)].op.is(Trait::variable_handle);
  };
  if (!subject.model.kind.ends_with("SavedModel") ||
      std::ranges::none_of(subject.report.edits, pins_variable))
    return {};
  return {
      {.severity = Severity::warning,
       .title =
           "A session and TensorFlow Serving follow the variables' new devices. "
           "tf.saved_model.load "
           "does not, unless they were saved with a variable policy. Call it under tf.device to "
           "choose their device."}};
}

}  // namespace

Rule variables_on_load() {
  return {.entries = {{"variables_on_load", R"(
`fix` or `optimize` has given a SavedModel's variables new devices. Sessions follow those, and `tf.saved_model.load` does not: call it under `tf.device`.
)"}},
          .stage = Stage::context,
          .check = check_variables_on_load,
          .is_advice = false};
}

}  // namespace placelab::rules
