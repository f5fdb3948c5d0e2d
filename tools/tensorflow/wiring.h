// Internal. Joins the nodes of one graph or function by the names of their inputs, checks the
// edges, and puts the nodes in TensorFlow's order.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "core/graph/graph.h"
#include "core/ops/signature.h"

namespace placelab {

/// What an op takes. It must outlive the Wiring.
struct Ports {
  const Signature* signature =
      nullptr;  ///< Null for an unknown op, which takes and gives anything.
  std::vector<DType> inputs;
};

/// Every failure throws InvalidArgument, naming a node.
class Wiring {
 public:
  /// In a function an input is "argument" or "node:output:index"; elsewhere "node" or "node:port".
  /// It adds what it makes to `total`, and throws as soon as that is past the limit on nodes.
  Wiring(bool in_function, size_t size, std::int64_t& total);

  /// `node` has no edges yet. Returns its position.
  NodeId add(Node node, const Ports& ports);
  /// Once all nodes are added: gives one its next input, or with "^name" a control input.
  void connect(NodeId id, std::string_view input);
  /// The tensors that a function's input names. An argument or output that is a list has several.
  std::vector<Endpoint> resolve(std::string_view name, std::string_view user);
  void connect(NodeId id, Endpoint input);
  /// False if the producer has not been added yet. The node then needs disconnect().
  bool connect_if_known(NodeId id, std::string_view input);
  void disconnect(NodeId id);
  NodeId find(std::string_view name) const;
  /// Lets `name` stand for several arguments.
  void name_list(std::string name, std::vector<Endpoint> arguments);

  /// `ids` gets each position's id in the graph.
  Graph finish(std::vector<NodeId>& ids);

 private:
  Endpoint port_of(NodeId producer, std::int64_t port, std::string_view name,
                   std::string_view user);
  NodeId producer_named(std::string_view name, std::string_view user) const;
  void check_inputs(NodeId id);
  std::vector<NodeId> sorted() const;
  [[noreturn]] void reject_cycle(const std::vector<NodeId>& order) const;

  bool in_function_;
  std::int64_t& total_;
  Graph nodes_;  // In the order of the file.
  std::vector<const Ports*> ports_;
  std::map<std::string, std::vector<Endpoint>, std::less<>> lists_;  // Also unknown ops' outputs.
};

}  // namespace placelab
