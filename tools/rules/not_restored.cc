#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

// tf.saved_model.load gives these their values by itself. A session's loader runs only the
// restoring op, which in TensorFlow 2 takes each of its variables as an input.
std::vector<std::string_view> variables_not_restored(const PlacedModel& model,
                                                     const ModelFile& file) {
  const Graph& graph = model.imported.graph;
  const NodeId restore = graph.find(file.restore_op());
  if (restore == kNoNode || !graph[restore].is_call()) return {};
  std::set<NodeId> restored;
  for (const Endpoint input : graph[restore].inputs) restored.insert(input.node);
  std::vector<std::string_view> names;
  for (const auto& [name, object] : file.captured_objects()) {
    const NodeId id = graph.find(name);
    if (id != kNoNode && graph[id].is_variable() && !restored.contains(id))
      names.push_back(graph[id].name);
  }
  return names;
}

Findings check_not_restored(const Subject& subject) {
  const auto names = variables_not_restored(subject.model, subject.file);
  if (names.empty()) return {};
  return {{.severity = Severity::warning,
           .title = "TensorFlow Serving and sessions fail on this model, with \"Could not find "
                    "variable\". Only tf.saved_model.load runs it.",
           .evidence = {fmt::format("Its restoring op leaves out {}, as when tf.saved_model.save "
                                    "writes a Keras 3 model.",
                                    some_names(names))},
           .fix = "Save it with model.export(folder).",
           .gist = "TensorFlow Serving cannot run it, unless it is saved with model.export"}};
}

}  // namespace

Rule not_restored() {
  return {.entries = {{"not_restored", R"(
TensorFlow Serving and sessions fail on this SavedModel with "Could not find variable", though `tf.saved_model.load` runs it. `tf.saved_model.save` writes Keras 3 models that way. Use `model.export`.
)"}},
          .stage = Stage::context,
          .check = check_not_restored,
          .is_advice = false};
}

}  // namespace placelab::rules
