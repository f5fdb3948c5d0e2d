// Internal.
#pragma once

#include "core/graph/flat_graph.h"

namespace placelab {

/// A node that no user wrote, with no request. Its outputs carry its first input.
FlatNode make_plumbing(const FlatGraph& graph, std::string name, std::string_view op,
                       std::vector<Endpoint> inputs, Attrs attrs = {});

}  // namespace placelab
