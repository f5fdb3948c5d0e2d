// Internal.
#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/graph/attrs.h"

namespace placelab {

using NodeId = int;
inline constexpr NodeId kNoNode = -1;

/// One output of a node, or with kControl the node itself.
struct Endpoint {
  static constexpr int kControl = -1;

  NodeId node = kNoNode;
  int port = 0;

  auto operator<=>(const Endpoint&) const = default;
};

/// An operation, in TensorFlow's terms. It need not be one that the runtime can run.
struct Node {
  std::string name;
  Symbol op;
  std::vector<Endpoint> inputs;
  std::vector<NodeId> control_inputs;
  Attrs attrs;
  Symbol device;                        ///< The request, as written.
  std::vector<std::string> colocation;  ///< TensorFlow's `_class`, without the "loc:@".
  std::vector<TensorType> outputs;
  bool stateful = false;

  bool is_identity() const { return op == "Identity" || op == "RefIdentity"; }
  bool is_call() const { return op == "PartitionedCall" || op == "StatefulPartitionedCall"; }
};

/// Nodes in an order that puts producers first. It only grows.
class Graph {
 public:
  /// Throws if the name is taken.
  NodeId add(Node node);

  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  const TensorType& type(Endpoint tensor) const { return nodes_[tensor.node].outputs[tensor.port]; }
  /// kNoNode if there is none.
  NodeId find(std::string_view name) const;

  void set_device(NodeId id, Symbol device) { nodes_[id].device = device; }

 private:
  std::vector<Node> nodes_;
  std::unordered_map<std::string, NodeId, TextHash, std::equal_to<>> ids_;
};

/// The body of a call, a branch or a loop.
struct Function {
  std::string name;
  Graph body;
  std::vector<NodeId> arguments;        ///< `_Arg` nodes.
  std::vector<NodeId> results;          ///< `_Retval` nodes.
  std::vector<NodeId> control_results;  ///< What must run even if no result needs it.
};

}  // namespace placelab
