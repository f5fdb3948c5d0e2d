// Internal.
#pragma once

#include "core/placement/placement.h"

namespace placelab {

/// For each of the placement's problems, the nodes whose requests should change. Of two groups in
/// conflict, the one gives way that has fewer requests for each problem that it would end; they are
/// listed for the first of those problems, and the others have no list at all.
std::vector<std::optional<std::vector<NodeId>>> yielding_nodes(const Placement& placement);

}  // namespace placelab
