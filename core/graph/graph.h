// Internal.
#pragma once

#include <compare>
#include <string>
#include <string_view>

#include <vector>

#include "core/base/name_index.h"
#include "core/ops/record.h"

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
  OpType op;
  std::vector<Endpoint> inputs;
  std::vector<NodeId> control_inputs;
  Attrs attrs;
  Symbol device;                        ///< The request, as written.
  std::vector<std::string> colocation;  ///< TensorFlow's `_class`, without the "loc:@".
  std::vector<TensorType> outputs;
  bool stateful = false;
  bool direct_call = false;  ///< The op is a function's name, and attribute "f" is that function.
  /// Its first output is a variant that only the host can hold, such as a dataset.
  bool host_only = false;

  bool is_if() const { return op.is(Trait::two_way_branch); }
  bool is_case() const { return op.is(Trait::many_way_branch); }
  bool is_while() const { return op.is(Trait::loop); }
  bool is_call() const { return op.is(Trait::call); }
  bool is_identity() const { return op.is(Trait::identity); }
  bool is_variable() const { return op.is(Trait::variable_handle, Trait::reference_variable); }
  /// Whether XLA compiles its bodies, which TensorFlow's placer then does not look into.
  bool is_compiled() const;
  /// What a call, a branch or a loop runs: the callee; the branches; the condition and the body.
  std::vector<FunctionRef> bodies() const;
};

/// Nodes in an order that puts producers first, but for the edges from a NextIteration to its
/// Merge. It only grows.
class Graph {
 public:
  /// Throws if the name is taken.
  NodeId add(Node node);
  void reserve(size_t count);

  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  const TensorType& type(Endpoint tensor) const { return nodes_[tensor.node].outputs[tensor.port]; }
  /// kNoNode if there is none.
  NodeId find(std::string_view name) const;

  /// The name must stay as it is.
  Node& edit(NodeId id) { return nodes_[id]; }

 private:
  std::vector<Node> nodes_;
  NameIndex ids_;
};

/// The body of a call, a branch or a loop.
struct Function {
  std::string name;
  Graph body;
  std::vector<NodeId> arguments;        ///< `_Arg` nodes.
  std::vector<NodeId> results;          ///< `_Retval` nodes.
  std::vector<NodeId> control_results;  ///< What must run even if no result needs it.
  bool noinline = false;
  std::string implements;  ///< If set, TensorFlow may swap in another function that has this too.
};

/// How deep bodies may nest, and a file's messages.
inline constexpr int kMaxNesting = 100;

}  // namespace placelab
