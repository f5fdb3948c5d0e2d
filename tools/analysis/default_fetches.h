// Internal. What to fetch from a graph that does not say.
#pragma once

#include "core/graph/graph.h"

namespace placelab {

/// A node without a port stands for its value, unless that is no data or an updated variable.
Endpoint fetch_of(const Graph& graph, NodeId id);

/// Every node that nothing uses, but for savers, initialisers and idle reads, unless that is all.
std::vector<Endpoint> default_fetches(const Graph& graph);

}  // namespace placelab
