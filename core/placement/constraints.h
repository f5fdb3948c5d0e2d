// Internal. The first half of TensorFlow's placer: which nodes must share a device, and which
// devices each such group may have.
#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "core/placement/groups.h"
#include "core/placement/placement.h"

namespace placelab {

class Constraints {
 public:
  /// Works on the nodes of `placement.graph` from `first` to the end, and adds to the placement's
  /// ties and problems. The placement must outlive this. An `inspected` body is only looked into,
  /// and has had no passes.
  Constraints(Placement& placement, NodeId first, const EdgeOrder& edges, bool soft,
              bool inspected = false);

  const Placement& placement() const { return placement_; }
  NodeId first() const { return first_; }
  bool inspected() const { return inspected_; }
  Groups& groups() { return groups_; }
  /// The node's kernels, whatever its group's are.
  const Support& own_support(NodeId id) const { return supports_[id - first_]; }
  /// Empty if it is malformed.
  const std::optional<DeviceName>& request(Symbol name);
  /// Notes a problem, which leaves the group of `member` without a device.
  void report(NodeId member, Problem problem);

 private:
  void add_member(NodeId id);
  void tie(NodeId user, NodeId other, Tie::Kind kind, bool overrules);
  void follow_edges(const EdgeOrder& edges);
  void follow_calls();
  void inspect(NodeId call, const EdgeOrder& readers);
  void follow_labels();

  Placement& placement_;
  const Target& target_;
  const std::vector<FlatNode>& nodes_;
  NodeId first_;
  NodeId end_;
  bool soft_;
  bool inspected_;
  Groups groups_;
  std::vector<Support> supports_;
  std::unordered_map<Symbol, std::optional<DeviceName>, Symbol::Hash> requests_;
  std::unordered_set<std::string> reported_;
};

}  // namespace placelab
