#include "core/placement/constraints.h"

#include "core/placement/problems.h"

namespace placelab {

// The order is TensorFlow's, and the outcome depends on it.
Constraints::Constraints(Placement& placement, NodeId first, const EdgeOrder& edges, bool soft,
                         bool inspected)
    : placement_(placement),
      target_(placement.target),
      nodes_(placement.graph.nodes),
      first_(first),
      end_(placement.graph.size()),
      soft_(soft),
      inspected_(inspected),
      groups_(first, end_, soft) {
  supports_.reserve(end_ - first_);
  for (NodeId id = first_; id < end_; ++id) add_member(id);
  follow_edges(edges);
  follow_calls();
  follow_labels();
  target_.catalog().add_constraints(*this);
}

const std::optional<DeviceName>& Constraints::request(Symbol name) {
  const auto [entry, added] = requests_.try_emplace(name);
  if (added) entry->second = DeviceName::parse(name.view());
  return entry->second;
}

void Constraints::report(NodeId member, Problem problem) {
  groups_[member].failed = true;
  // All that inherit a bad request blame the node that made it.
  if (reported_.insert(problem.message).second) placement_.problems.push_back(std::move(problem));
}

void Constraints::add_member(NodeId id) {
  const FlatNode& node = nodes_[id];
  const std::optional<DeviceName>& name =
      request(node.assigned.empty() ? node.device : node.assigned);
  Group group{
      .requested = name.value_or(DeviceName()), .support = target_.support(node), .limiter = id};
  supports_.push_back(group.support);
  if (!group.requested.empty()) group.requester = id;
  if (node.inputs.empty() && node.outputs.size() == 1 &&
      (node.outputs[0].dtype == DType::resource || target_.catalog().makes_reference(node))) {
    group.variable = id;
  }
  if (!node.assigned.empty()) {
    group.assigned = group.requested;
  } else if (group.variable == id) {
    group.resource = group.requested;
  }
  const bool runnable = group.support != Support();
  // A node without kernels is reported once, and then stands in no other's way.
  if (!runnable) group.support.fill(0);
  groups_.add(group);
  if (!runnable) report(id, no_kernel_problem(placement_, id));
  if (!name) report(id, malformed_device_problem(placement_, id));
  if (!node.assigned.empty() && !group.support[target_.type_index(target_.find(node.assigned))]) {
    report(id, no_candidate_problem(placement_, groups_, id, soft_));
  }
}

// If `overrules`, the request on the side of `other` replaces one on the user's that conflicts.
void Constraints::tie(NodeId user, NodeId other, Tie::Kind kind, bool overrules) {
  placement_.ties.push_back({user, other, kind});
  const Groups::Clash clash =
      overrules ? groups_.unite_across_resource(other, user) : groups_.unite(other, user);
  if (clash != Groups::Clash::none)
    report(user, clash_problem(placement_, groups_, {user, other, kind}, clash));
}

void Constraints::follow_edges(const EdgeOrder& edges) {
  for (const auto [id, port] : edges) {
    const FlatNode& node = nodes_[id];
    const Endpoint input = node.inputs[port];
    const DType dtype = placement_.graph.type(input).dtype;
    if (dtype == DType::variant && is_dataset(node) && is_dataset(nodes_[input.node])) {
      tie(id, input.node, Tie::Kind::dataset, true);
    } else if ((dtype == DType::resource || target_.catalog().takes_reference(node, port)) &&
               !node.op.is(Trait::remote_resources) && !returns_resource(nodes_[input.node])) {
      tie(id, input.node, Tie::Kind::resource, true);
    }
  }
}

void Constraints::follow_calls() {
  std::map<NodeId, EdgeOrder> readers;
  for (NodeId id = first_; id < end_; ++id) {
    // Each reader is an Identity, added after the call.
    if (returns_resource(nodes_[id])) readers[id];
    if (readers.empty() || nodes_[id].inputs.empty()) continue;
    const auto call = readers.find(nodes_[id].inputs[0].node);
    if (call != readers.end()) call->second.push_back({id, nodes_[id].inputs[0].port});
  }
  for (const auto& [call, own] : readers) inspect(call, own);
}

// What shares a group inside the body shares one outside, and takes on that group's limits.
// `readers` has each node that reads the call, with the result that it reads.
void Constraints::inspect(NodeId call, const EdgeOrder& readers) {
  const auto& function = nodes_[call].attrs.get<FunctionRef>("f");
  Placement inner{target_};
  inner.graph.add_site(function->body, function);
  EdgeOrder edges = inner.graph.plain_edges(0);
  inner.graph.isolate_calls(0, edges);
  Constraints inside(inner, 0, edges, soft_, true);
  for (const Problem& problem : inner.problems)
    report(call, problem_inside(placement_, call, problem));

  std::vector<std::pair<NodeId, std::vector<NodeId>>> neighbours;  // By the root of a group inside.
  std::map<NodeId, size_t> positions;
  const auto around = [&](NodeId boundary) -> std::vector<NodeId>& {
    const NodeId root = inside.groups().root(inner.graph.flat({0, boundary}));
    const auto [entry, added] = positions.try_emplace(root, neighbours.size());
    if (added) neighbours.push_back({root, {}});
    return neighbours[entry->second].second;
  };
  for (size_t i = 0; i < function->arguments.size(); ++i) {
    around(function->arguments[i]).push_back(nodes_[call].inputs[i].node);
  }
  for (const NodeId result : function->results) around(result);
  for (const auto [reader, port] : readers) around(function->results[port]).push_back(reader);

  for (const auto& [root, group] : neighbours) {
    for (size_t i = 1; i < group.size(); ++i) {
      const Node& node = nodes_[group[i]];
      tie(group[i], group[0], Tie::Kind::call,
          node.inputs[0].node == call && node.outputs[0].dtype == DType::resource);
    }
  }
  for (const auto& [root, group] : neighbours) {
    if (group.empty()) continue;
    placement_.ties.push_back({group[0], call, Tie::Kind::call});
    const Group& limits = inside.groups()[root];
    if (groups_.limit(group[0], limits, call) == Groups::Clash::none) continue;
    report(group[0], limit_problem(placement_, groups_[group[0]], call, limits.requested));
  }
}

// A label is joined through the first node that bears it, which need not be the node so named.
void Constraints::follow_labels() {
  struct Label {
    std::string_view text;
    NodeId bearer = kNoNode;
    NodeId named = kNoNode;
  };
  std::vector<Label> labels;
  std::vector<int> borne;  // Each node's labels in turn.
  NameIndex index;
  const auto text_of = [&](int label) { return labels[label].text; };
  for (NodeId id = first_; id < end_; ++id) {
    for (const std::string& text : nodes_[id].colocation) {
      if (index.add(text, static_cast<int>(labels.size()), text_of)) labels.push_back({text});
      borne.push_back(index.find(text, text_of));
    }
  }
  if (labels.empty()) return;
  std::vector<int> own;
  for (NodeId id = first_; id < end_; ++id) {
    if (own.emplace_back(index.find(nodes_[id].name, text_of)) != NameIndex::kNone)
      labels[own.back()].named = id;
  }
  const auto bear = [&](NodeId id, Label& label) {
    if (label.bearer == kNoNode) label.bearer = id;
    const NodeId target = label.named != kNoNode ? label.named : label.bearer;
    if (target != id) placement_.ties.push_back({id, target, Tie::Kind::label});
    const Groups::Clash clash = groups_.unite(id, label.bearer);
    if (clash == Groups::Clash::none || soft_) return;
    const Tie failed = id == target ? Tie{label.bearer, id, Tie::Kind::label}
                                    : Tie{id, label.bearer, Tie::Kind::label};
    report(id, clash_problem(placement_, groups_, failed, clash));
  };
  auto next = borne.begin();
  for (NodeId id = first_; id < end_; ++id) {
    for (size_t i = 0; i < nodes_[id].colocation.size(); ++i) bear(id, labels[*next++]);
    if (own[id - first_] != NameIndex::kNone) bear(id, labels[own[id - first_]]);
  }
}

}  // namespace placelab
