// Internal.
#pragma once

#include <map>

#include "core/graph/flat_graph.h"
#include "core/ops/signature.h"

namespace placelab {

/// Sharpens the output shapes of `flat`, which must be `graph` flattened, at each call path. It
/// starts from those that `graph` declares, and from `given`, by top-level tensor. A shape that no
/// rule settles stays open, and a graph that TensorFlow would refuse for its shapes is no error.
void infer_shapes(const Graph& graph, FlatGraph& flat, const std::map<Endpoint, Shape>& given = {});

/// Whether inference knows the op, or has no shape to find for it.
bool has_shape_rule(const Signature& op);

}  // namespace placelab
