// Internal. The words for what the placer finds wrong: the culprit, and what to try.
#pragma once

#include "core/placement/groups.h"
#include "core/placement/placement.h"

namespace placelab {

/// The node that made what `node` passes on, in whichever function that is.
NodeId maker_of(const FlatGraph& graph, NodeId node);
/// The same, or kNoNode if `node` is no resource that was placed before its function was.
NodeId maker_of_argument(const FlatGraph& graph, NodeId node);

Problem no_kernel_problem(const Placement& placement, NodeId node);
Problem malformed_device_problem(const Placement& placement, NodeId node);
/// The groups at the two ends of `tie` could not be united.
Problem clash_problem(const Placement& placement, Groups& groups, Tie tie, Groups::Clash clash);
Problem no_candidate_problem(const Placement& placement, Groups& groups, NodeId node, bool soft);
/// A variable in the group has another device than a member that was assigned one beforehand.
Problem fixed_elsewhere_problem(const Placement& placement, Groups& groups, NodeId node);
/// `problem` was found by looking into a call that returns a resource.
Problem problem_inside(const Placement& placement, NodeId call, const Problem& problem);
/// Such a call wants a device for one of its edges that the group there cannot have.
Problem limit_problem(const Placement& placement, const Group& group, NodeId call,
                      const DeviceName& wanted);

}  // namespace placelab
