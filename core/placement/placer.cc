#include "core/placement/placer.h"

#include <unordered_map>

#include "core/placement/groups.h"
#include "core/placement/problems.h"

namespace placelab {
namespace {

class Placer {
 public:
  Placer(Placement& placement, NodeId first, bool soft, DeviceId caller)
      : placement_(placement),
        target_(placement.target),
        nodes_(placement.graph.nodes),
        first_(first),
        end_(placement.graph.size()),
        soft_(soft),
        caller_(caller),
        groups_(first, soft),
        consumers_(end_ - first) {}

  void run() {
    placement_.nodes.resize(end_);
    for (NodeId id = first_; id < end_; ++id) add_member(id);
    for (NodeId id = first_; id < end_; ++id) follow_edges(id);
    follow_labels();
    // Generators wait, so that they can go to their consumers.
    for (const bool generators : {false, true}) {
      for (NodeId id = first_; id < end_; ++id) {
        if (is_generator(id) == generators) assign(id);
      }
    }
  }

 private:
  const Arg* arg_of(NodeId id, std::vector<Arg> Signature::* side, int port) const {
    const Signature* signature = target_.catalog().signature(nodes_[id].op);
    return signature == nullptr ? nullptr : arg_at(signature->*side, nodes_[id].attrs, port);
  }

  bool makes_reference(NodeId id) const {
    const Arg* output = arg_of(id, &Signature::outputs, 0);
    return output != nullptr && output->ref;
  }

  bool is_source(NodeId id) const {
    return nodes_[id].inputs.empty() && nodes_[id].outputs.size() == 1;
  }

  bool is_generator(NodeId id) const {
    return is_source(id) && nodes_[id].assigned.empty() && !makes_reference(id);
  }

  // Graphs repeat a few names many times.
  const std::optional<DeviceName>& parsed(Symbol name) {
    const auto [entry, added] = parsed_.try_emplace(name);
    if (added) entry->second = DeviceName::parse(name.view());
    return entry->second;
  }

  void report(Problem problem) {
    groups_[problem.node].failed = true;
    placement_.problems.push_back(std::move(problem));
  }

  void add_member(NodeId id) {
    const FlatNode& node = nodes_[id];
    const std::optional<DeviceName>& name =
        parsed(node.assigned.empty() ? node.device : node.assigned);
    Group group{
        .requested = name.value_or(DeviceName()), .support = target_.support(node), .limiter = id};
    if (!group.requested.empty()) group.requester = id;
    if (is_source(id) && (node.outputs[0].dtype == DType::resource || makes_reference(id))) {
      group.variable = id;
    }
    if (!node.assigned.empty()) {
      group.assigned = group.requested;
    } else if (group.variable == id) {
      group.resource = group.requested;
    }
    const bool runnable = group.support != Support(group.support.size());
    // A node without kernels is reported once, and then stands in no other's way.
    if (!runnable) group.support.assign(group.support.size(), 0);
    groups_.add(std::move(group));
    if (!runnable) report(no_kernel_problem(placement_, id));
    if (!name) report(malformed_device_problem(placement_, id));
  }

  void follow_edges(NodeId id) {
    const FlatNode& node = nodes_[id];
    for (const NodeId producer : node.control_inputs) consumers_[producer - first_].push_back(id);
    for (int port = 0; port < std::ssize(node.inputs); ++port) {
      const Endpoint input = node.inputs[port];
      consumers_[input.node - first_].push_back(id);
      const Arg* arg = arg_of(id, &Signature::inputs, port);
      const bool shared =
          placement_.graph.type(input).dtype == DType::resource || (arg != nullptr && arg->ref);
      if (!shared || is_exempt_from_resource_colocation(node)) continue;
      const Groups::Clash clash = groups_.unite_across_resource(input.node, id);
      if (clash != Groups::Clash::none) {
        report(clash_problem(placement_, groups_, id, input.node, clash, true));
      }
    }
  }

  // A label is joined through the first node that bears it, which need not be the node so named.
  void follow_labels() {
    std::unordered_map<std::string_view, NodeId> bearers;
    for (NodeId id = first_; id < end_; ++id) {
      for (const std::string& label : nodes_[id].colocation) bearers.emplace(label, kNoNode);
    }
    const auto bear = [&](NodeId id, std::string_view label) {
      const auto bearer = bearers.find(label);
      if (bearer == bearers.end()) return;
      if (bearer->second == kNoNode) bearer->second = id;
      const Groups::Clash clash = groups_.unite(id, bearer->second);
      if (clash != Groups::Clash::none && !soft_) {
        report(clash_problem(placement_, groups_, id, bearer->second, clash, false));
      }
    };
    for (NodeId id = first_; id < end_ && !bearers.empty(); ++id) {
      for (const std::string& label : nodes_[id].colocation) bear(id, label);
      bear(id, nodes_[id].name);
    }
  }

  std::vector<DeviceId> candidates(const Group& group) const {
    if (group.device != kNoDevice && group.support[target_.type_index(group.device)]) {
      return {group.device};
    }
    std::vector<DeviceId> found = target_.candidates(group.requested, group.support, caller_);
    // Soft placement lets go of the type and the id, and of a variable's only as a last resort.
    for (const DeviceName& firm : {group.resource.overlaid(group.assigned), group.assigned}) {
      if (!found.empty() || !soft_) break;
      DeviceName relaxed = group.requested;
      if (firm.type.empty()) relaxed.type = {};
      if (firm.id == DeviceName::kAny) relaxed.id = DeviceName::kAny;
      found = target_.candidates(relaxed, group.support, caller_);
    }
    return found;
  }

  // The neighbour that one of TensorFlow's heuristics would have this node follow.
  NodeId neighbour(NodeId id) const {
    const FlatNode& node = nodes_[id];
    const std::vector<NodeId>& consumers = consumers_[id - first_];
    if (is_generator(id)) {
      const auto apart = [&](NodeId a, NodeId b) {
        return placement_.nodes[a].device != placement_.nodes[b].device;
      };
      const bool agree =
          std::adjacent_find(consumers.begin(), consumers.end(), apart) == consumers.end();
      return agree && !consumers.empty() ? consumers[0] : kNoNode;
    }
    if (node.op == "Shape" || node.op == "Size" || node.op == "Rank") return node.inputs[0].node;
    if (!node.is_identity() || !node.device.empty() || !node.control_inputs.empty()) return kNoNode;
    // An unused node leads to a hidden sink, which asks for nothing, unless it was inlined.
    if (consumers.size() > 1 || (consumers.empty() && node.inlined)) return kNoNode;
    const Symbol downstream = consumers.empty() ? Symbol() : nodes_[consumers[0]].device;
    return nodes_[node.inputs[0].node].device == downstream ? node.inputs[0].node : kNoNode;
  }

  void assign(NodeId id) {
    const FlatNode& node = nodes_[id];
    Group& group = groups_[id];
    Assignment& result = placement_.nodes[id];
    result.group = groups_.root(id);
    if (group.failed) return;
    const std::vector<DeviceId> choices =
        node.assigned.empty() ? candidates(group) : std::vector{target_.find(node.assigned)};
    if (choices.empty()) return report(no_candidate_problem(placement_, group, id, soft_));

    NodeId followed = choices.size() > 1 ? neighbour(id) : kNoNode;
    if (followed != kNoNode &&
        std::count(choices.begin(), choices.end(), placement_.nodes[followed].device) == 0) {
      followed = kNoNode;
    }
    result.device = followed != kNoNode ? placement_.nodes[followed].device : choices[0];
    result.kernel = target_.catalog().find(node, target_.devices()[result.device].type);
    if (group.leader == kNoNode) {
      group.leader = id;
      group.device = result.device;
    }
    result.reason = reason(id, group, followed);
    placement_.order.push_back(id);
  }

  Reason reason(NodeId id, const Group& group, NodeId followed) {
    const FlatNode& node = nodes_[id];
    const DeviceId device = placement_.nodes[id].device;
    if (!node.assigned.empty()) {
      if (node.op == "_Retval") return {ReasonCode::result};
      return {caller_ == kNoDevice ? ReasonCode::kept : ReasonCode::argument};
    }
    if (followed != kNoNode) {
      return {is_generator(id) ? ReasonCode::follows_consumers : ReasonCode::follows_input,
              followed};
    }
    // The group matters only where the node on its own would have gone elsewhere.
    const Group alone{.requested = parsed(node.device).value_or(DeviceName()),
                      .support = target_.support(node)};
    const std::vector<DeviceId> own = candidates(alone);
    const bool as_asked =
        !alone.requested.empty() && alone.requested.matches(target_.devices()[device]);
    if (as_asked || (!own.empty() && own[0] == device)) {
      if (alone.requested.empty() && device == caller_) return {ReasonCode::caller};
      return {own_reason(target_, alone.requested, alone.support, device)};
    }
    return group_reason(id, group, own);
  }

  Reason group_reason(NodeId id, const Group& group, const std::vector<DeviceId>& own) {
    const auto other = [&](NodeId first, NodeId second) {
      return first != kNoNode && first != id ? first : second;
    };
    if (!own.empty() && !group.support[target_.type_index(own[0])]) {
      return {ReasonCode::colocated_no_kernel, group.limiter};
    }
    const NodeId member =
        other(group.requester, other(group.leader, other(groups_.root(id), group.absorbed)));
    const bool requests_met =
        group.requester == kNoNode || (!group.requested.empty() && group.requester != id &&
                                       group.requested.matches(target_.devices()[group.device]));
    const bool with_variable = group.variable != kNoNode && group.variable != id;
    if (!requests_met && !with_variable) return {ReasonCode::soft_conflict, member};
    const std::vector<Endpoint>& inputs = nodes_[id].inputs;
    if (with_variable && std::any_of(inputs.begin(), inputs.end(), [&](Endpoint input) {
          return placement_.graph.type(input).dtype == DType::resource ||
                 input.node == group.variable;
        })) {
      return {ReasonCode::resource, group.variable};
    }
    return {ReasonCode::colocated, member};
  }

  Placement& placement_;
  const Target& target_;
  const std::vector<FlatNode>& nodes_;
  NodeId first_;
  NodeId end_;
  bool soft_;
  DeviceId caller_;
  Groups groups_;
  std::vector<std::vector<NodeId>> consumers_;  // One entry per edge, control edges included.
  std::unordered_map<Symbol, std::optional<DeviceName>, Symbol::Hash> parsed_;
};

}  // namespace

void run_placer(Placement& placement, NodeId first, bool soft, DeviceId caller) {
  Placer(placement, first, soft, caller).run();
}

}  // namespace placelab
