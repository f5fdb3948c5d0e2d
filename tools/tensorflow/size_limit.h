// Internal. A small file can stand for a huge graph, once its functions are inlined.
#pragma once

#include <algorithm>

#include "core/graph/graph.h"

namespace placelab {

inline constexpr std::int64_t kMaxFlatNodes = 5'000'000;

/// What a node counts for against the limit. Each of its outputs takes about a node's memory.
inline std::int64_t node_weight(size_t inputs, size_t outputs) {
  return static_cast<std::int64_t>(std::max({size_t{1}, outputs, inputs / 4}));
}
/// The plumbing that any body may need.
inline constexpr int kNodesOfACall = 8;

/// Throws if flattening `graph` and all that it calls could pass kMaxFlatNodes, or
/// make names of more than 1 GiB in all.
void check_flat_size(const Graph& graph);
void check_flat_size(std::int64_t nodes);

}  // namespace placelab
