// Internal.
#pragma once

#include "core/graph/flat_graph.h"

namespace placelab {

/// What is known about a node's inputs.
struct Operands {
  std::vector<TensorType> types;
  std::vector<Tensor> values;  ///< On the host; without a value where it is not known.

  void add(TensorType type, Tensor value = {}) {
    types.push_back(std::move(type));
    values.push_back(std::move(value));
  }
};

/// A node with its type attributes and outputs worked out by the op's record, and no edges. A
/// mistake in the operands throws InvalidArgument, naming the node.
Node make_node(std::string name, std::string_view op, const Operands& operands, Attrs attrs);

/// A node that no user wrote, with no request.
FlatNode make_plumbing(const FlatGraph& graph, std::string name, std::string_view op,
                       std::vector<Endpoint> inputs, Attrs attrs = {});

}  // namespace placelab
