#include "core/placement/groups.h"

#include <algorithm>

namespace placelab {
namespace {

std::ptrdiff_t type_count(const Support& support) {
  return std::count_if(support.begin(), support.end(),
                       [](auto kernel) { return kernel.has_value(); });
}

bool has_priorities(const Support& support) {
  return std::any_of(support.begin(), support.end(), [](auto p) { return p.value_or(0) != 0; });
}

bool same_order(const Support& a, const Support& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (a[i] && a[j] && (a[i] > a[j]) != (b[i] > b[j])) return false;
    }
  }
  return true;
}

// The types that both have. Priorities count unless the two sides disagree on the order.
Support intersect(Support ours, Support theirs) {
  for (size_t i = 0; i < ours.size(); ++i) {
    if (!ours[i] || !theirs[i]) ours[i] = theirs[i] = std::nullopt;
  }
  if (!has_priorities(ours)) return theirs;
  if (!has_priorities(theirs) || same_order(ours, theirs)) return ours;
  for (auto& priority : ours) {
    if (priority) priority = 0;
  }
  return ours;
}

}  // namespace

void Groups::add(const Group& group) {
  const NodeId id = first_ + static_cast<NodeId>(members_.size());
  members_.push_back({id, id, 0, group});
}

std::vector<NodeId> Groups::members(NodeId node) const {
  std::vector<NodeId> all = {node};
  while (members_[all.back() - first_].next != node)
    all.push_back(members_[all.back() - first_].next);
  std::sort(all.begin(), all.end());
  return all;
}

Groups::Clash Groups::limit(NodeId node, const Group& limits, NodeId cause) {
  Group& ours = (*this)[node];
  const auto requested = ours.requested.merged(limits.requested, soft_);
  const auto resource = ours.resource.merged(limits.resource, false);
  if (!requested || !resource) return Clash::devices;
  if (ours.requester == kNoNode && !requested->empty()) ours.requester = cause;
  ours.requested = *requested;
  ours.resource = *resource;
  const Support support = intersect(ours.support, limits.support);
  if (type_count(support) == 0) return Clash::none;  // TensorFlow does not look.
  if (type_count(support) < type_count(ours.support)) {
    ours.limiter = cause;
    ours.host_only = limits.host_only;
  }
  ours.support = support;
  return Clash::none;
}

NodeId Groups::root(NodeId node) {
  while (members_[node - first_].parent != node) {
    NodeId& parent = members_[node - first_].parent;
    node = parent = members_[parent - first_].parent;
  }
  return node;
}

Groups::Clash Groups::unite(NodeId x, NodeId y) {
  Member* survivor = &members_[root(x) - first_];
  Member* absorbed = &members_[root(y) - first_];
  if (survivor == absorbed) return Clash::none;
  if (survivor->rank < absorbed->rank) std::swap(survivor, absorbed);
  Group& ours = survivor->group;
  const Group& theirs = absorbed->group;

  const auto assigned = ours.assigned.merged(theirs.assigned, false);
  const auto resource = ours.resource.merged(theirs.resource, false);
  const auto requested = ours.requested.merged(theirs.requested, soft_);
  if (!assigned || !resource || !requested) return Clash::devices;
  // TensorFlow keeps the merged names even if the kernels then clash.
  ours.assigned = *assigned;
  ours.resource = *resource;
  ours.requested = requested->overlaid(*assigned).overlaid(*resource);
  if (ours.requester == kNoNode) ours.requester = theirs.requester;

  const Support support = intersect(ours.support, theirs.support);
  if (type_count(support) == 0) return Clash::kernels;
  if (type_count(theirs.support) < type_count(ours.support)) ours.limiter = theirs.limiter;
  ours.support = support;
  if (ours.variable == kNoNode) ours.variable = theirs.variable;
  ours.failed = ours.failed || theirs.failed;
  ours.absorbed = std::exchange(absorbed->parent, survivor->parent);
  std::swap(survivor->next, absorbed->next);
  if (survivor->rank == absorbed->rank) ++survivor->rank;
  return Clash::none;
}

Groups::Clash Groups::unite_across_resource(NodeId producer, NodeId consumer) {
  const Group& source = (*this)[producer];
  Group& user = (*this)[consumer];
  if (!source.assigned.compatible_with(user.assigned) ||
      !source.resource.compatible_with(user.resource)) {
    return Clash::devices;
  }
  if (!source.requested.compatible_with(user.requested)) {
    user.requested = source.requested.overlaid(user.assigned).overlaid(user.resource);
    user.requester = source.requester;
  }
  return unite(producer, consumer);
}

}  // namespace placelab
