// Internal.
#pragma once

#include <unordered_map>

#include "core/placement/placement.h"

namespace placelab {

/// Finds the ties that hold two nodes together. The placement must outlive it. Not thread-safe.
class Chains {
 public:
  explicit Chains(const Placement& placement);

  /// The shortest, in order. Empty if there is none, or once all searches together have taken too
  /// long, as they could with thousands of problems in one group.
  std::vector<Tie> between(NodeId from, NodeId to);
  /// "'a' uses the variable of 'b'", for each.
  std::vector<std::string> sentences(NodeId from, NodeId to);

 private:
  const Placement& placement_;
  std::unordered_map<NodeId, std::vector<const Tie*>> ties_;
  std::int64_t steps_left_ = 20'000'000;
};

}  // namespace placelab
