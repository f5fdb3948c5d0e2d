// Internal. A variant may hold a dataset, a lock or strings, which cannot be copied to a GPU. The
// kernels do not say so, and TensorFlow's placer works it out from the graph.
#pragma once

#include <vector>

#include "core/graph/flat_graph.h"

namespace placelab {

struct HostVariantUser {
  NodeId node;
  bool unless_assigned;  ///< The rule does not hold in a group that has a device already.
};

/// Of the nodes from `first` on, in order, those that must be on the CPU for that reason.
std::vector<HostVariantUser> host_variant_users(const FlatGraph& graph, NodeId first,
                                                bool types_inferred);

}  // namespace placelab
