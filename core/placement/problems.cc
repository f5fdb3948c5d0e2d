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

// The types that would give `node` a kernel on a device of `type`.
std::string other_types(const Placement& placement, const Node& node, Symbol type) {
  std::set<std::string> types;
  for (const KernelDef& kernel : placement.target.catalog().kernels(node.op)) {
    if (kernel.constraints.empty()) continue;
    if (kernel.device_type != type && kernel.device_type != "DEFAULT") continue;
    for (const DType dtype : kernel.constraints[0].allowed) types.insert(to_string(dtype));
  }
  return types.empty() ? "" : fmt::format(" On {} it takes {}.", type, join(types));
}

}  // namespace

Problem no_kernel_problem(const Placement& placement, NodeId node) {
  return {node, "no_kernel",
          fmt::format("Node {}: {} has no kernel on any of {}.", name_of(placement, node),
                      op_of(placement, node), placement.target.listing()),
          "Use another type or op." + other_types(placement, placement.graph.nodes[node],
                                                  placement.target.devices()[0].type)};
}

Problem malformed_device_problem(const Placement& placement, NodeId node) {
  return {node, "malformed_device",
          fmt::format("Node {} asks for '{}', which is not a device name.",
                      name_of(placement, node), placement.graph.nodes[node].device),
          "Write it as /device:GPU:0, or leave it empty."};
}

Problem clash_problem(const Placement& placement, Groups& groups, NodeId node, NodeId other,
                      Groups::Clash clash, bool resource_edge) {
  const std::string link = fmt::format("Node {} {} {}", name_of(placement, node),
                                       resource_edge ? "uses the variable of" : "is colocated with",
                                       name_of(placement, other));
  const Group& ours = groups[node];
  const Group& theirs = groups[other];
  if (clash == Groups::Clash::kernels) {
    return {node, "no_common_device",
            fmt::format("{}, but no type of device has kernels for both {}, {}, and {}, {}.", link,
                        name_of(placement, ours.limiter), op_of(placement, ours.limiter),
                        name_of(placement, theirs.limiter), op_of(placement, theirs.limiter)),
            resource_edge ? "Use another type or op for one of them."
                          : "Drop the colocation, or turn on soft placement."};
  }
  return {node, "conflicting_requests",
          fmt::format("{}, but {} asks for {} and {} for {}.", link,
                      name_of(placement, ours.requester), ours.requested.brief(),
                      name_of(placement, theirs.requester), theirs.requested.brief()),
          resource_edge
              ? "Put the variables on one device."
              : "Make the requests agree, drop the colocation, or turn on soft placement."};
}

Problem no_candidate_problem(const Placement& placement, const Group& group, NodeId node,
                             bool soft) {
  const Target& target = placement.target;
  // Only a request can leave a group without candidates: a clash of kernels is found earlier.
  const NodeId asker = group.requester == kNoNode ? node : group.requester;
  const bool fixed = !placement.graph.nodes[asker].assigned.empty();
  const std::string request =
      fmt::format("Node {} {} {}", name_of(placement, asker), fixed ? "is fixed on" : "asks for",
                  group.requested.brief());
  const std::vector<DeviceId> matches = target.matching(group.requested);
  if (matches.empty()) {
    DeviceName task = group.requested;
    task.type = {};
    task.id = DeviceName::kAny;
    return {asker, "missing_device",
            fmt::format("{}, but the devices are {}.", request, target.listing()),
            soft || target.matching(task).empty()
                ? "Drop the job, replica and task: soft placement never changes them."
                : "Ask for one of those, or turn on soft placement."};
  }
  const Symbol type = target.devices()[matches[0]].type;
  const std::string link = group.limiter == asker ? ""
                                                  : fmt::format(" and must stay with {}",
                                                                name_of(placement, group.limiter));
  return {asker, "no_kernel_on_device",
          fmt::format("{}{}, but {} has no {} kernel.", request, link,
                      op_of(placement, group.limiter), type),
          fmt::format("Ask for another device{}.{}", soft ? "" : ", or turn on soft placement",
                      other_types(placement, placement.graph.nodes[group.limiter], type))};
}

}  // namespace placelab
