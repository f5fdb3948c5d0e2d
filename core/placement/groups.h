// Internal. Colocation groups: the sets of nodes that must share a device.
#pragma once

#include <cstdint>
#include <vector>

#include "core/base/large_vector.h"
#include "core/placement/target.h"

namespace placelab {

/// What constrains a group, and which members are to blame.
struct Group {
  DeviceName assigned;   ///< Settled by the runtime.
  DeviceName resource;   ///< Asked for by a variable.
  DeviceName requested;  ///< Always includes the fields of the other two.
  Support support;

  NodeId requester = kNoNode;  ///< A member whose request counts.
  NodeId variable = kNoNode;   ///< A member that makes a resource or a reference.
  NodeId limiter = kNoNode;    ///< The member with kernels for the fewest types.
  bool host_only = false;  ///< The limiter has kernels elsewhere, but a variant for the host alone.
  NodeId leader = kNoNode;    ///< The first member to be given a device.
  NodeId absorbed = kNoNode;  ///< A member other than the root.
  DeviceId device = kNoDevice;
  bool failed = false;  ///< A problem has been reported for it.
};

/// A union-find that merges exactly as TensorFlow's does. With soft placement the order of the
/// unions changes the outcome, so even its tie-breaks matter.
class Groups {
 public:
  enum class Clash : std::uint8_t { none, devices, kernels };

  /// For the nodes from `first` on, which add() then takes in order.
  Groups(NodeId first, NodeId end, bool soft) : first_(first), soft_(soft) {
    reserve_large(members_, end - first);
  }

  void add(const Group& group);
  NodeId root(NodeId node);
  Group& operator[](NodeId node) { return members_[root(node) - first_].group; }

  /// Of the group of `node`, in the order of their ids.
  std::vector<NodeId> members(NodeId node) const;

  /// Narrows a group to what `limits` asks for and has kernels for. `cause` then takes the blame.
  Clash limit(NodeId node, const Group& limits, NodeId cause);
  /// On a clash the groups stay apart.
  Clash unite(NodeId x, NodeId y);
  /// For a resource or reference edge, where the producer's request overrules the consumer's.
  Clash unite_across_resource(NodeId producer, NodeId consumer);

 private:
  struct Member {
    NodeId parent;
    NodeId next;  // The members of a group form a ring.
    int rank;
    Group group;
  };

  NodeId first_;
  bool soft_;
  std::vector<Member> members_;
};

}  // namespace placelab
