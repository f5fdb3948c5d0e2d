// Internal. The walk backwards from what a step is asked for.
#pragma once

#include <optional>
#include <vector>

#include "core/graph/graph.h"

namespace placelab {

/// By node: whether `roots` need it, as data or for control. The walk does not go past a tensor
/// that `is_given`. A node also needs any tensor that `stand_in` names for it.
template <class IsGiven, class StandIn>
std::vector<bool> needed_by(const Graph& graph, std::vector<Endpoint> roots,
                            const IsGiven& is_given, const StandIn& stand_in) {
  std::vector<bool> needed(graph.size());
  std::vector<Endpoint>& pending = roots;
  while (!pending.empty()) {
    const Endpoint tensor = pending.back();
    pending.pop_back();
    if (is_given(tensor) || needed[tensor.node]) continue;
    needed[tensor.node] = true;
    const Node& node = graph[tensor.node];
    if (const std::optional<Endpoint> other = stand_in(tensor.node)) pending.push_back(*other);
    pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
    for (const NodeId input : node.control_inputs) pending.push_back({input, Endpoint::kControl});
  }
  return needed;
}

template <class IsGiven>
std::vector<bool> needed_by(const Graph& graph, const std::vector<Endpoint>& roots,
                            const IsGiven& is_given) {
  return needed_by(graph, roots, is_given, [](NodeId) { return std::optional<Endpoint>(); });
}

inline std::vector<bool> needed_by(const Graph& graph, const std::vector<Endpoint>& roots) {
  return needed_by(graph, roots, [](Endpoint) { return false; });
}

}  // namespace placelab
