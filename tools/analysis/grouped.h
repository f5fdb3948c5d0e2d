// Internal.
#pragma once

#include <algorithm>
#include <map>

#include "core/graph/graph.h"

namespace placelab {

using Nodes = std::vector<NodeId>;

/// Those with equal keys together, the largest group first.
template <class Key>
std::vector<Nodes> grouped(const Nodes& ids, const Key& key) {
  std::map<decltype(key(0)), size_t> positions;
  std::vector<Nodes> groups;
  for (const NodeId id : ids) {
    const auto [position, added] = positions.try_emplace(key(id), groups.size());
    if (added) groups.emplace_back();
    groups[position->second].push_back(id);
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const Nodes& a, const Nodes& b) { return a.size() > b.size(); });
  return groups;
}

}  // namespace placelab
