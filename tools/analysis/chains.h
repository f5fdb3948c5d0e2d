// Internal.
#pragma once

#include <unordered_map>

#include "core/placement/placement.h"

namespace placelab {

/// Finds the ties that hold two nodes together. The placement must outlive it. Not thread-safe.
class Chains {
 public:
  explicit Chains(const Placement& placement);

  /// The shortest, in order. Empty if there is none, or once all searches together have passed over
  /// the ties some dozens of times, as they could with thousands of problems in one group.
  std::vector<Tie> between(NodeId from, NodeId to);
  /// "'a' uses the variable of 'b'", for each.
  std::vector<std::string> sentences(NodeId from, NodeId to);

 private:
  const Placement& placement_;
  std::unordered_map<NodeId, std::vector<const Tie*>> ties_;
  std::int64_t steps_left_;
  // The search that is under way. Many problems share an end, so the next may go on with it.
  std::vector<NodeId> queue_;
  size_t next_ = 0;
  std::unordered_map<NodeId, const Tie*> reached_;
};

}  // namespace placelab
