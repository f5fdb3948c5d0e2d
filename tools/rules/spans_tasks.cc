#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_spans_tasks(const Subject& subject) {
  const Placement& placement = subject.placement;
  const Nodes& step = subject.model.step_nodes;
  const auto task_of = [&](NodeId id) {
    return placement.target.devices()[placement.nodes[id].device].task_only();
  };
  if (std::ranges::all_of(step, [&](NodeId id) { return task_of(id) == task_of(step[0]); }))
    return {};
  return {
      {.severity = Severity::warning,
       .title =
           "The step spans tasks. Transfers over the network are neither listed nor timed, and all "
           "CPUs count as one host."}};
}

}  // namespace

Rule spans_tasks() {
  return {.entries = {{"spans_tasks", R"(
The step has ops in several tasks of a cluster. Transfers over the network are neither listed nor timed.
)"}},
          .stage = Stage::context,
          .check = check_spans_tasks,
          .is_advice = false};
}

}  // namespace placelab::rules
