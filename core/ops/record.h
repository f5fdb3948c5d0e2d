// Internal. The ops that can be built here: their signatures and their shape functions.
#pragma once

#include <span>
#include <string_view>

#include "core/graph/graph.h"
#include "core/ops/signature.h"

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

struct OpDef {
  Signature signature;
  /// Checks the inputs and gives the first output's shape. Null if nothing can be said.
  Shape (*shape)(const Operands&, const Attrs&);
};

std::span<const OpDef> op_table();
/// Null if there is none.
const OpDef* find_op(std::string_view op);

/// A node with its type attributes and outputs worked out, and no edges. A mistake in the
/// operands throws InvalidArgument, naming the node.
Node make_node(std::string name, std::string_view op, const Operands& operands, Attrs attrs);

}  // namespace placelab
