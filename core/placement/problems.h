// Internal. The words for what the placer finds wrong: the culprit, and what to try.
#pragma once

#include "core/placement/groups.h"
#include "core/placement/placement.h"

namespace placelab {

Problem no_kernel_problem(const Placement& placement, NodeId node);
Problem malformed_device_problem(const Placement& placement, NodeId node);
/// Two groups could not be united, across a resource edge or a colocation label.
Problem clash_problem(const Placement& placement, Groups& groups, NodeId node, NodeId other,
                      Groups::Clash clash, bool resource_edge);
Problem no_candidate_problem(const Placement& placement, const Group& group, NodeId node,
                             bool soft);

}  // namespace placelab
