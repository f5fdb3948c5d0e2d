// Internal. The nodes of a placed step of which something is true, in groups with one cause.
#pragma once

#include "tools/analysis/grouped.h"
#include "tools/analysis/placed_model.h"

namespace placelab {

struct NodeGroup {
  std::string cause;  ///< A sentence, on the first node.
  Nodes nodes;
};

/// Empty if the target has no GPU.
std::vector<NodeGroup> nodes_on_cpu(const PlacedModel& model);
std::vector<NodeGroup> nodes_not_where_they_asked(const PlacedModel& model);
/// They report a GPU.
std::vector<NodeGroup> nodes_in_host_memory(const PlacedModel& model);
Nodes folded_nodes(const PlacedModel& model);

}  // namespace placelab
