// What is odd about where a step's nodes are.
#include "tools/analysis/analyses.h"
#include "tools/analysis/grouped.h"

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

// A finding for each cause, in the words of the first node that has it.
void add_by_cause(Report& report, const char* code, const Nodes& ids) {
  const PlacedModel& model = *report.model;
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
  for (const Nodes& group : groups)
    report.details.push_back({code, Severity::note, placement.describe(group[0]).reason, group});
}

void add_host_work(Report& report) {
  const PlacedModel& model = *report.model;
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
  for (const Nodes& group : groups) {
    const FlatNode& node = model.node(group[0]);
    report.details.push_back({kHostMemoryWork, Severity::note,
                              fmt::format("{} gives {}.", node.op, node.outputs[0]), group});
  }
}

}  // namespace

void find_placement_notes(Report& report) {
  const PlacedModel& model = *report.model;
  const Placement& placement = model.placement;
  const Target& target = placement.target;
  if (target.types().size() > 1) {
    add_by_cause(report, kOnCpu, step_nodes_where(model, [&](NodeId id) {
                   return target.is_cpu(placement.nodes[id].device);
                 }));
  }
  add_by_cause(report, kRequestIgnored, step_nodes_where(model, [&](NodeId id) {
                 const Symbol request = model.node(id).device;
                 return !request.empty() && !DeviceName::request(request).matches(
                                                target.devices()[placement.nodes[id].device]);
               }));
  add_host_work(report);
  Nodes folded = model.step_nodes;
  std::erase_if(folded, [&](NodeId id) {
    return model.node(id).fate != Fate::folded || model.node(id).compiled;
  });
  std::sort(folded.begin(), folded.end());
  if (!folded.empty())
    report.details.push_back(
        {kFolded, Severity::note, "TensorFlow would fold into constants, and never run", folded});
}

}  // namespace placelab
