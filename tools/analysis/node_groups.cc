#include "tools/analysis/node_groups.h"

namespace placelab {
namespace {

std::int64_t output_bytes(const FlatNode& node) {
  return node.outputs.empty() ? 0 : node.outputs[0].bytes().value_or(0);
}

template <class Test>
Nodes step_nodes_where(const PlacedModel& model, const Test& test) {
  Nodes found;
  std::copy_if(
      model.step_nodes.begin(), model.step_nodes.end(), std::back_inserter(found),
      [&](NodeId id) { return model.node(id).within == kNoNode && model.runs(id) && test(id); });
  return found;
}

std::vector<NodeGroup> by_cause(const PlacedModel& model, const Nodes& ids) {
  const Placement& placement = model.placement;
  const auto cause = [&](NodeId id) {
    const auto [reason, other] = placement.nodes[id].reason;
    using enum ReasonCode;
    const bool own_op = reason == no_kernel || reason == soft_no_kernel ||
                        reason == kernel_priority || reason == unknown_op;
    const bool other_op =
        other != kNoNode && (reason == colocated_no_kernel || reason == host_only);
    return std::tuple(reason,
                      own_op || other_op
                          ? typed_op(model.node(own_op ? id : other), placement.target.catalog())
                          : "",
                      other == kNoNode ? model.node(id).device.view() : "");
  };
  std::vector<Nodes> groups = grouped(ids, cause);
  // What only follows others is no cause.
  std::stable_partition(groups.begin(), groups.end(), [&](const Nodes& group) {
    const ReasonCode reason = placement.nodes[group[0]].reason.code;
    return reason != ReasonCode::follows_consumers && reason != ReasonCode::follows_input;
  });
  std::vector<NodeGroup> all;
  for (const Nodes& group : groups) all.push_back({placement.describe(group[0]).reason, group});
  return all;
}

}  // namespace

std::vector<NodeGroup> nodes_in_host_memory(const PlacedModel& model) {
  const Placement& placement = model.placement;
  Nodes ids = step_nodes_where(model, [&](NodeId id) {
    const FlatNode& node = model.node(id);
    return !node.inputs.empty() && node.attrs.functions().empty() &&
           !node.op.is(Trait::forwards_each) &&
           placement.works_on_host(id, placement.nodes[id].device);
  });
  const auto larger = [&](NodeId a, NodeId b) {
    return output_bytes(model.node(a)) > output_bytes(model.node(b));
  };
  std::stable_sort(ids.begin(), ids.end(), larger);
  std::vector<Nodes> groups = grouped(ids, [&](NodeId id) { return model.node(id).op.view(); });
  std::stable_sort(groups.begin(), groups.end(),
                   [&](const Nodes& a, const Nodes& b) { return larger(a[0], b[0]); });
  std::vector<NodeGroup> all;
  for (const Nodes& group : groups) {
    const FlatNode& node = model.node(group[0]);
    all.push_back({fmt::format("{} gives {}.", node.op, node.outputs[0]), group});
  }
  return all;
}

std::vector<NodeGroup> nodes_on_cpu(const PlacedModel& model) {
  if (!model.placement.target.has_gpu()) return {};
  return by_cause(model, step_nodes_where(model, [&](NodeId id) { return model.on_cpu(id); }));
}

std::vector<NodeGroup> nodes_not_where_they_asked(const PlacedModel& model) {
  return by_cause(model,
                  step_nodes_where(model, [&](NodeId id) { return model.is_overruled(id); }));
}

Nodes folded_nodes(const PlacedModel& model) {
  Nodes folded = model.step_nodes;
  std::erase_if(folded, [&](NodeId id) {
    return model.node(id).fate != Fate::folded || model.node(id).compiled;
  });
  std::ranges::sort(folded);
  return folded;
}

}  // namespace placelab
