#include "core/placement/problems.h"

#include <set>

namespace placelab {
namespace {

std::string name_of(const Placement& placement, NodeId id) {
  return fmt::format("'{}'", placement.graph.nodes[id].name);
}

std::string op_of(const Placement& placement, NodeId id) {
  return typed_op(placement.graph.nodes[id], placement.target.catalog());
}

// Plumbing and inlined nodes carry requests that another node made.
NodeId author_of(const Placement& placement, NodeId id) {
  const FlatNode& node = placement.graph.nodes[id];
  return node.asker.node == kNoNode || !node.assigned.empty() ? id
                                                              : placement.graph.flat(node.asker);
}

DeviceName request_of(const Placement& placement, NodeId id) {
  return DeviceName::request(placement.graph.nodes[id].device);
}

// The members whose requests count in the group, and that `offends` picks out; if none, all of
// them.
std::vector<NodeId> askers(const Placement& placement, Groups& groups, NodeId node,
                           const auto& offends) {
  std::vector<NodeId> counted;
  std::vector<NodeId> picked;
  for (const NodeId member : groups.members(node)) {
    const DeviceName request = request_of(placement, member);
    if (request.empty() || !request.matches(groups[node].requested)) continue;
    counted.push_back(member);
    if (offends(request)) picked.push_back(member);
  }
  return picked.empty() ? counted : picked;
}

// One whose device was settled beforehand, or else `node`.
NodeId fixed_member(const Placement& placement, Groups& groups, NodeId node) {
  const std::vector<NodeId> members = groups.members(node);
  const auto found = std::find_if(members.begin(), members.end(), [&](NodeId id) {
    return !placement.graph.nodes[id].assigned.empty();
  });
  return found == members.end() ? node : *found;
}

// The other types that would give `node` a kernel on a device of `type`, one attribute at a time.
std::string other_types(const Placement& placement, const Node& node, Symbol type) {
  const Catalog& catalog = placement.target.catalog();
  std::map<std::string_view, std::set<std::string>> options;
  Node changed{.op = node.op};
  for (const KernelDef& kernel : catalog.kernels(node.op)) {
    for (const KernelDef::Constraint& constraint : kernel.constraints) {
      changed.attrs = node.attrs;
      for (const DType dtype : constraint.allowed) {
        changed.attrs.set(constraint.attr, dtype);
        if (catalog.find(changed, type) != nullptr)
          options[constraint.attr.view()].insert(to_string(dtype));
      }
    }
  }
  std::string text;
  for (const auto& [attr, types] : options) {
    text += fmt::format(" The type is the cause, not the op: on {} it takes {} for {}.", type,
                        join(types), attr);
  }
  return text;
}

Problem missing_device_problem(const Placement& placement, const DeviceName& request, NodeId asker,
                               bool soft) {
  const Target& target = placement.target;
  std::string message = fmt::format("Node {} asks for {}, but the devices are {}.",
                                    name_of(placement, asker), request.brief(), target.listing());
  if (soft || target.matching(request.task_only()).empty()) {
    return {asker, "missing_device", message,
            "Drop the job, replica and task: soft placement never changes them."};
  }
  return {asker, "missing_device", message, "Ask for one of those, or turn on soft placement."};
}

}  // namespace

NodeId maker_of_argument(const FlatGraph& graph, NodeId node) {
  const FlatNode& made = graph.nodes[node];
  const bool is_resource = !made.outputs.empty() && made.outputs[0].dtype == DType::resource;
  return is_resource && !made.assigned.empty() ? maker_of(graph, node) : kNoNode;
}

NodeId maker_of(const FlatGraph& graph, NodeId node) {
  while (true) {
    const FlatNode& here = graph.nodes[node];
    if (here.op.is(Trait::argument)) {
      const Site& site = graph.sites[here.source.site];
      if (site.owner.node == kNoNode || !graph.written(site.owner).is_call()) return node;
      const std::vector<NodeId>& arguments = site.function->arguments;
      node = graph.nodes[graph.flat(site.owner)]
                 .inputs[std::find(arguments.begin(), arguments.end(), here.source.node) -
                         arguments.begin()]
                 .node;
    } else if (!here.inputs.empty() && (here.generated || here.is_identity())) {
      node = here.inputs[0].node;
    } else {
      return node;
    }
  }
}

Problem no_kernel_problem(const Placement& placement, NodeId node) {
  const Target& target = placement.target;
  const Node& culprit = placement.graph.nodes[node];
  std::set<std::string_view> elsewhere;
  for (const KernelDef& kernel : target.catalog().kernels(culprit.op)) {
    if (target.catalog().find(culprit, kernel.device_type) != nullptr)
      elsewhere.insert(kernel.device_type.view());
  }
  return {node, "no_kernel",
          fmt::format("Node {}: {} has no kernel on any of {}.", name_of(placement, node),
                      op_of(placement, node), target.listing()),
          "No device can run it, so clearing devices cannot help. " +
              (elsewhere.empty()
                   ? "Use another type or op."
                   : fmt::format("It needs a {}, or another op.", join(elsewhere, " or "))) +
              other_types(placement, culprit, target.devices()[0].type)};
}

Problem malformed_device_problem(const Placement& placement, NodeId node) {
  const NodeId author = author_of(placement, node);
  return {.node = author,
          .code = "malformed_device",
          .message = fmt::format("Node {} asks for '{}', which is not a device name.",
                                 name_of(placement, author), placement.graph.nodes[node].device),
          .fix = "Write it as /device:GPU:0, or leave it empty.",
          .askers = {node}};
}

Problem clash_problem(const Placement& placement, Groups& groups, Tie tie, Groups::Clash clash) {
  const bool label = tie.kind == Tie::Kind::label;
  const std::string link = fmt::format("Node {} {} {}", name_of(placement, tie.user),
                                       to_string(tie.kind), name_of(placement, tie.other));
  const Group& ours = groups[tie.user];
  const Group& theirs = groups[tie.other];
  if (clash == Groups::Clash::kernels) {
    return {tie.user,
            "no_common_device",
            fmt::format("{}, but no type of device has kernels for both {}, {}, and {}, {}.", link,
                        name_of(placement, ours.limiter), op_of(placement, ours.limiter),
                        name_of(placement, theirs.limiter), op_of(placement, theirs.limiter)),
            label ? "Drop the colocation, or turn on soft placement."
                  : "Use another type or op for one of them.",
            {ours.limiter, theirs.limiter}};
  }
  const NodeId ours_by = ours.requester == kNoNode ? tie.user : ours.requester;
  const NodeId theirs_by = theirs.requester == kNoNode ? tie.other : theirs.requester;
  return {
      tie.user,
      "conflicting_requests",
      fmt::format("{}, but {} asks for {} and {} for {}.", link,
                  name_of(placement, author_of(placement, ours_by)), ours.requested.brief(),
                  name_of(placement, author_of(placement, theirs_by)), theirs.requested.brief()),
      label ? "Make the requests agree, drop the colocation, or turn on soft placement."
            : "Put the variables on one device.",
      {ours_by, theirs_by},
      {},
      {{tie.user, ours.requested, !ours.assigned.empty()},
       {tie.other, theirs.requested, !theirs.assigned.empty()}}};
}

Problem no_candidate_problem(const Placement& placement, Groups& groups, NodeId node, bool soft) {
  const Target& target = placement.target;
  const Group& group = groups[node];
  // Only a request can leave a group without candidates: a clash of kernels is found earlier.
  const std::vector<DeviceId> matches = target.matching(group.requested);
  const bool no_task = target.matching(group.requested.task_only()).empty();
  std::vector<NodeId> guilty = askers(placement, groups, node, [&](const DeviceName& own) {
    return no_task           ? target.matching(own.task_only()).empty()
           : matches.empty() ? target.matching(own).empty()
                             : target.candidates(own, group.support).empty();
  });
  const bool limiter_asks = std::binary_search(guilty.begin(), guilty.end(), group.limiter);
  const NodeId asker = !group.assigned.empty() && !matches.empty()
                           ? fixed_member(placement, groups, node)
                       : limiter_asks && !matches.empty() ? group.limiter
                       : !guilty.empty()                  ? guilty[0]
                       : group.requester != kNoNode       ? group.requester
                                                          : node;
  const NodeId author = author_of(placement, asker);
  if (matches.empty()) {
    Problem problem = missing_device_problem(placement, group.requested, author, soft);
    problem.askers = std::move(guilty);
    return problem;
  }
  const Symbol type = target.devices()[matches[0]].type;
  const bool fixed = !placement.graph.nodes[asker].assigned.empty();
  const NodeId maker = maker_of_argument(placement.graph, asker);
  std::string advice =
      soft ? "Ask for another device." : "Ask for another device, or turn on soft placement.";
  if (maker != kNoNode) {
    advice = fmt::format(
        "It is the variable {}, which was placed before the function was. Make that on the CPU.",
        name_of(placement, maker));
  } else if (fixed && asker != group.limiter) {
    advice = "Drop the colocation that joins them.";
  }
  std::string lack = "passes on a variant that only the host can hold";
  if (!group.host_only) {
    lack = fmt::format("has no {} kernel", type);
    advice += other_types(placement, placement.graph.nodes[group.limiter], type);
  }
  const std::string link =
      group.limiter == author
          ? ""
          : fmt::format(" {} {}", group.limiter == asker ? "on behalf of" : "and must stay with",
                        name_of(placement, group.limiter));
  return {author,
          "no_kernel_on_device",
          fmt::format("Node {} {} {}{}, but {} {}.", name_of(placement, author),
                      fixed ? "is fixed on" : "asks for", group.requested.brief(), link,
                      op_of(placement, group.limiter), lack),
          advice,
          {asker, group.limiter},
          std::move(guilty)};
}

Problem fixed_elsewhere_problem(const Placement& placement, Groups& groups, NodeId node) {
  const Group& group = groups[node];
  const NodeId fixed = fixed_member(placement, groups, node);
  std::vector<NodeId> guilty = askers(placement, groups, node, [&](const DeviceName& own) {
    return !own.compatible_with(group.assigned);
  });
  const NodeId asker = guilty.empty() ? node : guilty[0];
  return {asker,
          "conflicting_requests",
          fmt::format("Node {} asks for {}, but must stay with {}, which is fixed on {}.",
                      name_of(placement, asker), group.requested.brief(), name_of(placement, fixed),
                      group.assigned.brief()),
          "Make the requests agree.",
          {asker, fixed},
          std::move(guilty)};
}

Problem problem_inside(const Placement& placement, NodeId call, const Problem& problem) {
  return {call, problem.code,
          fmt::format("In the body of {}, which returns a resource: {}", name_of(placement, call),
                      problem.message),
          problem.fix};
}

Problem limit_problem(const Placement& placement, const Group& group, NodeId call,
                      const DeviceName& wanted) {
  const NodeId asker = group.requester == kNoNode ? call : group.requester;
  return {call,
          "conflicting_requests",
          fmt::format("The body of {} asks for {} for a resource, but {} asks for {}.",
                      name_of(placement, call), wanted.brief(),
                      name_of(placement, author_of(placement, asker)), group.requested.brief()),
          "Make the requests agree.",
          {call, asker},
          {asker}};
}

}  // namespace placelab
