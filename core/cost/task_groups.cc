#include "core/cost/task_groups.h"

#include <numeric>

namespace placelab {

TaskGroups::TaskGroups(const Placement& placement)
    : placement_(placement), parents_(placement.nodes.size()) {
  std::iota(parents_.begin(), parents_.end(), 0);
}

NodeId TaskGroups::root(NodeId node) {
  node = placement_.nodes[node].group;
  while (parents_[node] != node) node = parents_[node] = parents_[parents_[node]];
  return node;
}

void TaskGroups::move_together(NodeId a, NodeId b) {
  if (placement_.nodes[a].device == placement_.nodes[b].device) parents_[root(a)] = root(b);
}

// Group 0 is for the tasks of no node, and stays on the host.
void TaskGroups::number_groups(StepTasks& step) {
  TaskGraph& graph = step.graph;
  std::vector<int> numbers(parents_.size(), -1);
  graph.groups = {1};
  step.placed.processors = {0};
  for (int id = 0; id < graph.size(); ++id) {
    const NodeId node = step.task_nodes[id];
    if (node == kNoNode) continue;
    int& number = numbers[root(node)];
    if (number < 0) {
      number = static_cast<int>(graph.groups.size());
      graph.groups.push_back(~ProcessorSet{0} >> (kMaxProcessors - placement_.target.size()));
      step.placed.processors.push_back(placement_.nodes[node].device);
    }
    graph.tasks[id].group = number;
  }
  for (NodeId node = 0; node < std::ssize(parents_); ++node)
    step.node_groups.push_back(numbers[root(node)]);
}

// Members outside the step count too, since they move with their group.
void limit_groups(StepTasks& step, const Placement& placement, bool override) {
  const Target& target = placement.target;
  for (NodeId id = 0; id < placement.graph.size(); ++id) {
    const FlatNode& node = placement.graph.nodes[id];
    if (step.node_groups[id] < 0 || node.within != kNoNode) continue;
    const DeviceId current = placement.nodes[id].device;
    DeviceName request = DeviceName::request(node.device);
    // A request binds nobody if TensorFlow set it aside, or made it up for plumbing. No node is
    // taken out of its task.
    if (override || node.generated || !request.matches(target.devices()[current]))
      request = target.devices()[current].task_only();
    if (placement.nodes[id].reason.code == ReasonCode::host_only)
      request.type = target.devices()[0].type;
    ProcessorSet allowed = ProcessorSet{1} << current;
    for (const DeviceId device : target.candidates(request, target.support(node)))
      allowed |= ProcessorSet{1} << device;
    step.graph.groups[step.node_groups[id]] &= allowed;
  }
}

std::optional<Score> score_on_cpu(const StepTasks& step, const Placement& placement) {
  const Target& target = placement.target;
  for (const NodeId id : step.task_nodes) {
    if (id == kNoNode || target.is_cpu(placement.nodes[id].device)) continue;
    const Support support = target.support(placement.graph.nodes[id]);
    if (target.candidates(target.devices()[0], support).empty()) return std::nullopt;
  }
  Schedule on_cpu = step.placed;
  std::fill(on_cpu.processors.begin(), on_cpu.processors.end(), 0);
  return Simulator(step.graph).score(on_cpu);
}

}  // namespace placelab
