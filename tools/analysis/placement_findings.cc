// Where a step's nodes are, in a few lines.
#include "tools/analysis/report.h"
#include "tools/analysis/wording.h"

namespace placelab {
namespace {

using Nodes = std::vector<NodeId>;

std::int64_t output_bytes(const FlatNode& node) {
  return node.outputs.empty() ? 0 : node.outputs[0].bytes().value_or(0);
}

std::string names_of(const Analysis& analysis, const Nodes& ids) {
  std::vector<std::string_view> names;
  for (const NodeId id : ids) names.push_back(analysis.node(id).name);
  return some_names(names);
}

// The largest group first.
template <class Key>
std::vector<Nodes> grouped(const Nodes& ids, const Key& key) {
  std::map<decltype(key(0)), size_t> positions;
  std::vector<Nodes> groups;
  for (const NodeId id : ids) {
    const auto [position, added] = positions.try_emplace(key(id), groups.size());
    if (added) groups.emplace_back();
    groups[position->second].push_back(id);
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const Nodes& a, const Nodes& b) { return a.size() > b.size(); });
  return groups;
}

template <class Test>
Nodes step_nodes_where(const Analysis& analysis, const Test& test) {
  Nodes found;
  std::copy_if(analysis.step_nodes.begin(), analysis.step_nodes.end(), std::back_inserter(found),
               [&](NodeId id) { return analysis.node(id).within == kNoNode && test(id); });
  return found;
}

// "12 nodes: 10 on GPU:0, 2 on CPU:0".
std::string tally(const Analysis& analysis, const Nodes& ids) {
  std::vector<std::string> parts;
  const Placement& placement = analysis.placement;
  for (const Nodes& group : grouped(ids, [&](NodeId id) { return placement.nodes[id].device; })) {
    parts.push_back(counted(std::ssize(group), "on", "on") + " " +
                    placement.target.brief(placement.nodes[group[0]].device));
  }
  return fmt::format("{}{}{}", counted(std::ssize(ids), "node"), ids.empty() ? "" : ": ",
                     join(parts));
}

// A line for each cause, in the words of the first node that has it.
Section by_cause(const Analysis& analysis, std::string_view title, const Nodes& ids) {
  const Placement& placement = analysis.placement;
  const auto cause = [&](NodeId id) {
    const auto [code, other] = placement.nodes[id].reason;
    const bool own_op = code == ReasonCode::no_kernel || code == ReasonCode::soft_no_kernel ||
                        code == ReasonCode::kernel_priority || code == ReasonCode::unknown_op;
    const bool other_op = other != kNoNode && (code == ReasonCode::colocated_no_kernel ||
                                               code == ReasonCode::host_only);
    return std::tuple(code,
                      own_op || other_op
                          ? typed_op(analysis.node(own_op ? id : other), placement.target.catalog())
                          : "",
                      other == kNoNode ? analysis.node(id).device.view() : "");
  };
  std::vector<Nodes> groups = grouped(ids, cause);
  // What only follows others is no cause.
  std::stable_partition(groups.begin(), groups.end(), [&](const Nodes& group) {
    const ReasonCode code = placement.nodes[group[0]].reason.code;
    return code != ReasonCode::follows_consumers && code != ReasonCode::follows_input;
  });
  Section section{fmt::format("{}: {}", title, counted(std::ssize(ids), "node"))};
  for (const Nodes& group : groups) {
    section.lines.push_back(
        fmt::format("'{}'{}: {}", analysis.node(group[0]).name,
                    group.size() > 1 ? fmt::format(" and {} like it", group.size() - 1) : "",
                    placement.describe(group[0]).reason));
  }
  return section;
}

Section host_work(const Analysis& analysis) {
  const Placement& placement = analysis.placement;
  Nodes ids = step_nodes_where(analysis, [&](NodeId id) {
    const FlatNode& node = analysis.node(id);
    return !node.inputs.empty() && node.attrs.functions().empty() && node.op != "IdentityN" &&
           placement.works_on_host(id, placement.nodes[id].device);
  });
  const auto larger = [&](NodeId a, NodeId b) {
    return output_bytes(analysis.node(a)) > output_bytes(analysis.node(b));
  };
  std::stable_sort(ids.begin(), ids.end(), larger);
  std::vector<Nodes> groups = grouped(ids, [&](NodeId id) { return analysis.node(id).op.view(); });
  std::stable_sort(groups.begin(), groups.end(),
                   [&](const Nodes& a, const Nodes& b) { return larger(a[0], b[0]); });
  Section section{
      "Reports the GPU, and works in host memory: " + counted(std::ssize(ids), "node"), {}, 3};
  for (const Nodes& group : groups) {
    const FlatNode& node = analysis.node(group[0]);
    section.lines.push_back(
        fmt::format("'{}'{}: {} gives {}.", node.name,
                    group.size() > 1 ? fmt::format(" and {} like it", group.size() - 1) : "",
                    node.op, node.outputs[0]));
  }
  return section;
}

}  // namespace

void add_verdict(Report& report) {
  const Analysis& analysis = *report.analysis;
  const Placement& placement = analysis.placement;
  const Target& target = placement.target;
  const std::vector<bool> in_step = analysis.marks(analysis.step_nodes);
  Nodes rest;
  for (NodeId id = 0; id < placement.graph.size(); ++id) {
    if (!in_step[id] && !analysis.node(id).generated && analysis.node(id).within == kNoNode)
      rest.push_back(id);
  }
  Section counts{
      "",
      {fmt::format("T{} has {}.", analysis.step.title.substr(1),
                   tally(analysis, step_nodes_where(analysis, [](NodeId) { return true; })))}};
  if (!rest.empty())
    counts.lines.push_back(fmt::format("Savers, initialisers and all else outside it have {}.",
                                       tally(analysis, rest)));
  if (const auto& others = analysis.step.other_signatures; !others.empty())
    counts.lines.push_back(fmt::format("The other signatures are {}.", some_names(others)));
  report.add(std::move(counts));

  if (target.types().size() > 1) {
    report.add(by_cause(analysis, "On the CPU", step_nodes_where(analysis, [&](NodeId id) {
                          return target.is_cpu(placement.nodes[id].device);
                        })));
  }
  report.add(by_cause(
      analysis, "Requests that are not honoured", step_nodes_where(analysis, [&](NodeId id) {
        const Symbol request = analysis.node(id).device;
        return !request.empty() &&
               !DeviceName::request(request).matches(target.devices()[placement.nodes[id].device]);
      })));
  report.add(host_work(analysis));
  Nodes folded = analysis.folded;
  std::erase_if(folded, [&](NodeId id) { return !in_step[id]; });
  if (!folded.empty())
    report.add({"TensorFlow would fold into constants, and never run: " +
                    counted(std::ssize(folded), "node"),
                {names_of(analysis, folded)}});
}

}  // namespace placelab
