// Internal.
#pragma once

#include <algorithm>
#include <vector>

#include "core/graph/flat_graph.h"

namespace placelab {

/// One body at one call path: its nodes as they were written, and as they were placed.
/// `Flat` is FlatGraph, const or not.
template <class Flat>
struct SiteView {
  SiteView(Flat& flat, SiteId id) : flat(flat), site(flat.sites[id]), graph(*site.body) {}

  auto& placed(NodeId id) const { return flat.nodes[site.nodes[id]]; }

  /// Null unless the node has bodies.
  const Expansion* expansion(NodeId id) const {
    const auto found = site.expansions.find(id);
    return found == site.expansions.end() ? nullptr : &found->second;
  }

  /// Whether the node is a call that is optimised together with the graph around it.
  bool is_open_call(NodeId id) const {
    if (!graph[id].is_call() && !graph[id].direct_call) return false;
    const FlatNode& node = placed(id);
    return node.spliced || (node.compiled ? node.within != kNoNode : node.bodies().empty());
  }

  /// The tensor that a function returns.
  Endpoint result(size_t index) const { return graph[site.function->results[index]].inputs[0]; }

  Endpoint behind_identities(Endpoint tensor) const {
    while (graph[tensor.node].is_identity() && !graph[tensor.node].inputs.empty())
      tensor = graph[tensor.node].inputs[0];
    return tensor;
  }

  /// For a loop's body: whether it returns this variable as it got it.
  bool passes_on(size_t index) const {
    return behind_identities(result(index)).node == site.function->arguments[index];
  }

  Flat& flat;
  const Site& site;
  const Graph& graph;
};

/// A value for each output of each node of a graph.
template <class T>
class PerTensor {
 public:
  explicit PerTensor(const Graph& graph, const T& initial = {}) : firsts_(graph.size() + 1) {
    for (NodeId id = 0; id < graph.size(); ++id)
      firsts_[id + 1] = firsts_[id] + graph[id].outputs.size();
    values_.resize(firsts_.back(), initial);
  }

  decltype(auto) operator[](Endpoint tensor) { return values_[firsts_[tensor.node] + tensor.port]; }
  void fill(NodeId id, const T& value) {
    std::fill(values_.begin() + firsts_[id], values_.begin() + firsts_[id + 1], value);
  }

 private:
  std::vector<size_t> firsts_;
  std::vector<T> values_;
};

}  // namespace placelab
