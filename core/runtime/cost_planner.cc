#include "core/runtime/cost_planner.h"

namespace placelab {
namespace {

// Each variable of the graph, with its origin. They are made only at the top level.
std::vector<std::pair<NodeId, std::string>> all_variables(const Placement& placement) {
  std::vector<std::pair<NodeId, std::string>> variables;
  for (const NodeId node : placement.graph.sites[0].nodes) {
    if (!placement.graph.nodes[node].op.is(Trait::variable_handle)) continue;
    variables.emplace_back(node, placement.graph.origin(node));
  }
  return variables;
}

// Each variable in the plan, and whether anything does more than assign to it.
std::map<NodeId, bool> variables_in(const Placement& placement, const Plan& plan) {
  std::map<NodeId, bool> variables;
  for (const Step& step : plan.main.steps) {
    if (step.kind == Step::Kind::copy) continue;
    const OpType op = placement.graph.nodes[step.node].op;
    if (op.is(Trait::variable_handle)) variables.emplace(step.node, false);
    for (const SlotId input : step.inputs) {
      const auto variable = variables.find(plan.slots[input].tensor.node);
      if (variable != variables.end() && !op.is(Trait::assigns)) variable->second = true;
    }
  }
  return variables;
}

}  // namespace

// The devices' own capacities are used, since those are what the step will meet.
CostOptions CostPlanner::options_for(const Placement& placement, const Plan& plan,
                                     std::vector<Shape> feed_shapes) const {
  CostOptions options = options_;
  options.feed_shapes = std::move(feed_shapes);
  for (DeviceId device = 0; device < devices_.size(); ++device) {
    options.capacity_bytes.push_back(static_cast<double>(devices_.memory(device).capacity_bytes()));
  }
  const std::map<NodeId, bool> in_step = variables_in(placement, plan);
  for (const auto& [node, origin] : all_variables(placement)) {
    if (const auto home = homes_.find(origin); home != homes_.end())
      options.pinned[node] = home->second;

    const auto variable = resources_.get<VariableState>(origin);
    const std::scoped_lock lock(variable->mutex);
    const auto use = in_step.find(node);
    if (!variable->value.has_value()) {
      // A step that reads it must be meant for later, when it has its declared size.
      if (use != in_step.end() && !use->second) options.assumptions.variable_shapes[node] = {0};
      continue;
    }
    options.assumptions.variable_shapes[node] = variable->value.shape();
    if (use != in_step.end()) continue;
    options.capacity_bytes[std::max(devices_.memory_id(variable->value.memory()), 0)] -=
        static_cast<double>(variable->value.buffer().capacity);
  }
  return options;
}

StepEstimate CostPlanner::estimate(const Placement& placement, const Plan& plan,
                                   std::vector<Shape> feed_shapes) const {
  return placelab::estimate(placement, plan, card_,
                            options_for(placement, plan, std::move(feed_shapes)));
}

Improvement CostPlanner::improve(const Placement& placement, const Plan& plan,
                                 const std::vector<Shape>& feed_shapes) {
  variables_.clear();
  std::vector<std::string> unsettled;
  for (const auto& [node, origin] : all_variables(placement)) {
    variables_.push_back(resources_.get<VariableState>(origin));
    if (!homes_.contains(origin)) unsettled.push_back(origin);
  }
  const auto attempt = [&] {
    return placelab::improve(placement, plan, card_, options_for(placement, plan, feed_shapes));
  };
  Improvement best = attempt();
  if (best.estimate.missing_bytes > 0 && !unsettled.empty()) {
    for (const std::string& origin : unsettled) move(origin, 0);
    best = attempt();
  }
  if (best.estimate.missing_bytes > 0) {
    throw Error(ErrorCode::resource_exhausted,
                "the cost policy found no placement that fits. {} Use smaller tensors{}.",
                best.estimate.summary, options_.override ? "" : ", or let it override requests");
  }
  return best;
}

bool CostPlanner::settle(const Placement& placement, const Plan& plan) {
  bool changed = false;
  for (const auto& [node, used] : variables_in(placement, plan)) {
    if (!used) continue;
    const DeviceId device = placement.nodes[node].device;
    const auto [home, added] = homes_.try_emplace(placement.graph.origin(node), device);
    changed = std::exchange(home->second, device) != device || added || changed;
  }
  return changed;
}

void CostPlanner::make_room(const StepEstimate& step) {
  for (const auto& [name, peak_bytes] : step.peak_bytes) {
    const Memory& memory = devices_.memory(devices_.target().find(Symbol(name)));
    if (peak_bytes > memory.capacity_bytes() - memory.usage().in_use_bytes)
      resources_.evict_constants();
  }
}

void CostPlanner::move_variables() {
  resources_.evict_constants();  // An initial value would keep its variable's old memory.
  // Those that leave a GPU make room for those that come.
  for (const bool to_cpu : {true, false}) {
    for (const auto& [origin, device] : homes_) {
      if (devices_.target().is_cpu(device) == to_cpu) move(origin, device);
    }
  }
}

void CostPlanner::move(const std::string& origin, DeviceId device) {
  const auto variable = resources_.get<VariableState>(origin);
  const std::scoped_lock lock(variable->mutex);
  if (variable->value.has_value()) variable->value = variable->value.to(devices_.memory(device));
}

CostPlanner::Holdings CostPlanner::holdings() const {
  Holdings all;
  all.reserve(variables_.size());
  for (const auto& variable : variables_) {
    const std::scoped_lock lock(variable->mutex);
    all.emplace_back(&variable->value.memory(), variable->value.bytes());
  }
  return all;
}

}  // namespace placelab
