#include "tools/analysis/gradients.h"

#include "core/placement/problems.h"

namespace placelab {

Gradients gradients_of(const StepTasks& step, const Placement& placement) {
  const TaskGraph& graph = step.graph;
  // Backwards from the products and the loss: is the value needed whole, or which rows are?
  std::vector<bool> is_needed(graph.values.size());
  std::vector<double> rows_read(graph.values.size());
  std::set<NodeId> updated;
  for (int id = graph.size() - 1; id >= 0; --id) {
    const TaskGraph::Task& task = graph.tasks[id];
    const NodeId node = step.task_nodes[id];
    const OpType op = node == kNoNode ? OpType() : placement.graph.nodes[node].op;
    const bool passes_on = task.reuse == TaskGraph::Reuse::first_input && !task.outputs.empty();
    const bool may_be_loss = step.task_costs[id].kind == records::kReduction.kind &&
                             !task.outputs.empty() &&
                             placement.graph.nodes[node].outputs[0].shape.elements() == 1;
    const bool counts =
        may_be_loss || step.task_costs[id].family == Family::matmul ||
        std::ranges::any_of(task.outputs, [&](int value) { return is_needed[value]; });
    const bool writes = op.is(Trait::assigns, Trait::adds_to_variable, Trait::writes_variable);
    for (size_t port = 0; port < task.inputs.size(); ++port) {
      const int value = task.inputs[port].value;
      if (value < 0) continue;
      if (port == 0 && counts && op.is(Trait::gathers)) {
        rows_read[value] += task.runs * graph.values[task.outputs[0]].bytes;
      } else if (!writes) {
        is_needed[value] = is_needed[value] || counts;
        if (port == 0 && passes_on) rows_read[value] += rows_read[task.outputs[0]];
      }
    }
    if (writes && !task.outputs.empty())
      updated.insert(step.value_tensors[task.outputs.back()].node);
    if (op.is(Trait::writes_variable) && !task.inputs.empty())
      updated.insert(maker_of(placement.graph, step.value_tensors[task.inputs[0].value].node));
  }
  Gradients gradients;
  for (int id = 0; id < graph.size(); ++id) {
    const NodeId node = step.task_nodes[id];
    if (node == kNoNode || !updated.contains(node) || !placement.graph.nodes[node].is_variable())
      continue;
    const std::vector<int>& outputs = graph.tasks[id].outputs;
    // A read takes the variable's value, and a lookup its handle.
    if (is_needed[outputs.back()]) gradients.dense_bytes += graph.values[outputs.back()].bytes;
    for (const int value : outputs)
      gradients.row_bytes += is_needed[outputs.back()] ? 0 : rows_read[value];
    updated.erase(node);
  }
  return gradients;
}

}  // namespace placelab
