#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_python_in_step(const Subject& subject) {
  const PlacedModel& model = subject.model;
  const Nodes ids = model.running([&](NodeId id) {
    return model.node(id).op.is(Trait::host_callback) && !model.node(id).compiled;
  });
  if (ids.empty()) return {};
  const std::string gist = model.layers().clause(ids, "call") + " Python in every step";
  return {
      {.severity = Severity::warning,
       .title = sentence(gist),
       .nodes = ids,
       .evidence = {fmt::format("The step waits while the host runs it, under Python's lock{}.",
                                model.on_cpu(ids[0]) ? "" : ", though the op reports the GPU")},
       .fix = "Write it with TensorFlow's or Keras's ops, or move it into the tf.data pipeline.",
       .gist = gist}};
}

}  // namespace

Rule python_in_step() {
  return {.entries = {{"python_in_step", R"(
`tf.py_function` or `tf.numpy_function` stops the step while Python runs, whatever device the op reports. Write it with
TensorFlow's ops, or move it into the pipeline. Under XLA it is the error `xla_no_kernel`.
)"}},
          .stage = Stage::step,
          .check = check_python_in_step};
}

}  // namespace placelab::rules
