// Internal. Which of a cluster's values XLA can work out while it compiles.
#pragma once

#include <functional>

#include "core/graph/flat_graph.h"

namespace placelab {

/// Why a value is known only when the step runs. Without a node, it is known beforehand.
struct LateValue {
  NodeId cause = kNoNode;  ///< A flat node: one that draws random numbers, or a loop.
  explicit operator bool() const { return cause != kNoNode; }
};

/// A node that runs, and for each of its inputs whether that is late. A node is not `certain` to be
/// compiled if it is in one branch of a Case whose index is known.
using XlaVisitor =
    std::function<void(Source node, const std::vector<LateValue>& inputs, bool certain)>;

/// Visits all that runs in `site` and its bodies, in order. The site's own arguments and variables
/// count as known, since XLA compiles again for each value that they have.
void visit_cluster(const FlatGraph& flat, SiteId site, const XlaVisitor& visit);

}  // namespace placelab
