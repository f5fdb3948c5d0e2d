#include "core/graph/graph.h"

namespace placelab {

NodeId Graph::add(Node node) {
  if (!ids_.emplace(node.name, size()).second) reject("two nodes are named '{}'", node.name);
  nodes_.push_back(std::move(node));
  return size() - 1;
}

NodeId Graph::find(std::string_view name) const {
  const auto found = ids_.find(name);
  return found == ids_.end() ? kNoNode : found->second;
}

}  // namespace placelab
