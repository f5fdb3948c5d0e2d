// Internal.
#pragma once

#include <numeric>
#include <span>
#include <vector>

#include "core/graph/flat_graph.h"

namespace placelab {

/// Who reads each node from `first` on, once for each edge. Control edges count.
class Consumers {
 public:
  Consumers(const FlatGraph& graph, NodeId first) : first_(first), ends_(graph.size() - first + 1) {
    const auto each_edge = [&](const auto& visit) {
      for (NodeId id = first; id < graph.size(); ++id) {
        for (const Endpoint input : graph.nodes[id].inputs) visit(input.node - first, id);
        for (const NodeId input : graph.nodes[id].control_inputs) visit(input - first, id);
      }
    };
    each_edge([&](NodeId producer, NodeId) { ++ends_[producer + 1]; });
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
    all_.resize(ends_.back());
    each_edge([&](NodeId producer, NodeId id) { all_[ends_[producer]++] = id; });
  }

  std::span<const NodeId> of(NodeId id) const {
    return {all_.data() + (id == first_ ? 0 : ends_[id - first_ - 1]),
            all_.data() + ends_[id - first_]};
  }

 private:
  NodeId first_;
  std::vector<int> ends_;
  std::vector<NodeId> all_;
};

}  // namespace placelab
