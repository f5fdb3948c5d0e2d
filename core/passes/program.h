// Internal. What the passes for serving work on. They run before placement, since they change
// which nodes there are.
#pragma once

#include <functional>

#include "core/graph/graph.h"
#include "core/graph/needed.h"

namespace placelab::serving {

/// A graph whose nodes run in their order, with all that may be fed, fetched or run for its effect.
struct Program {
  Graph graph;
  std::vector<Endpoint> roots;
};

/// By node: the needed nodes that read it, once for each edge and in order. A root adds kNoNode.
std::vector<std::vector<NodeId>> readers_of(const Program& program);
/// Null unless the tensor is a constant with a value.
const Tensor* constant_at(const Graph& graph, Endpoint tensor);

/// Makes a new program of an old one's needed nodes. It drops control edges, which order nothing
/// that the nodes' order does not.
class Rewrite {
 public:
  /// In the new graph, what stands for a node's outputs.
  using Ports = std::vector<Endpoint>;

  /// `rule` is given each node, with its inputs in the new graph, and its old number. It returns
  /// what add() does, other tensors, or none if nothing will read them.
  static Program apply(const Program& old,
                       const std::function<Ports(Rewrite&, Node, NodeId)>& rule);
  /// Without what no root needs.
  static Program pruned(const Program& old);

  const Graph& graph() const { return made_.graph; }
  /// For a tensor of a node that has been passed.
  Endpoint operator[](Endpoint old) const;
  /// A name that is taken gets a suffix.
  Ports add(Node node);
  /// With the name and the device of `like`.
  Endpoint add_constant(const Node& like, Tensor value);

 private:
  Program made_;
  std::vector<Ports> ports_;
  std::vector<NodeId> last_added_;  // By old node.
};

/// The same for a graph that is no rewrite.
NodeId add_uniquely(Graph& graph, Node node);

}  // namespace placelab::serving
