#include "tools/analysis/analyses.h"
#include "tools/analysis/wording.h"

namespace placelab {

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

}  // namespace

void find_warnings(Report& report, const ModelFile& file) {
  const Edits& edits = report.edits;
  const Imported& imported = report.model->imported;
  const auto warn = [&](const char* code, std::string title) {
    report.findings.push_back({code, Severity::warning, std::move(title)});
  };
  for (const std::string& text : imported.warnings) warn("file", text);
  if (const auto names = variables_not_restored(*report.model, file); !names.empty()) {
    report.findings.push_back(
        {.code = "not_restored",
         .severity = Severity::warning,
         .title = "TensorFlow Serving and sessions fail on this model, with \"Could not find "
                  "variable\". Only tf.saved_model.load runs it.",
         .evidence = {fmt::format("Its restoring op leaves out {}, as when tf.saved_model.save "
                                  "writes a Keras 3 model.",
                                  some_names(names))},
         .fix = "Save it with model.export(folder).",
         .gist = "TensorFlow Serving cannot run it, unless it is saved with model.export"});
  }
  if (const std::vector<std::string>& others = report.model->step.other_signatures;
      report.command == Report::Command::optimize && !edits.empty() && !others.empty()) {
    warn("other_signatures",
         fmt::format("Only this step was modelled. The moves may slow the other signatures, {}.",
                     some_names(others)));
  }
  for (const auto& [node, label] : imported.dangling) {
    warn("dangling_colocation",
         fmt::format("'{}' is colocated with '{}', which does not exist. The placer accepts that, "
                     "and import_graph_def refuses it; fix drops the link.",
                     node, label));
  }

  const Placement& placement = report.model->placement;
  const std::vector<NodeId>& step = report.model->step_nodes;
  const auto task_of = [&](NodeId id) {
    return placement.target.devices()[placement.nodes[id].device].task_only();
  };
  if (std::any_of(step.begin(), step.end(),
                  [&](NodeId id) { return task_of(id) != task_of(step[0]); })) {
    warn("spans_tasks",
         "The step spans tasks. Transfers over the network are neither listed nor timed, and all "
         "CPUs count as one host.");
  }
  const auto pins_variable = [&](const Edits::value_type& edit) {
    return edit.first.function.empty() && edit.second.device &&
           imported.graph[imported.graph.find(edit.first.node)].op.is(Trait::variable_handle);
  };
  if (report.model->kind.ends_with("SavedModel") &&
      std::any_of(edits.begin(), edits.end(), pins_variable)) {
    warn("variables_on_load",
         "A session and TensorFlow Serving follow the variables' new devices. tf.saved_model.load "
         "does not, unless they were saved with a variable policy. Call it under tf.device to "
         "choose their device.");
  }
}

}  // namespace placelab
