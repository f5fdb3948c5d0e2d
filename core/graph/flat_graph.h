// Internal. A graph with its control flow lowered and its calls inlined, as TensorFlow places it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/graph/graph.h"

namespace placelab {

using SiteId = int;

struct FlatNode : Node {
  SiteId site = 0;
  NodeId source = kNoNode;  ///< In the site's body. kNoNode if lowering made it.
  Symbol assigned;          ///< A full device name, if the node's device is settled beforehand.
  bool generated = false;   ///< Plumbing: no user wrote it.
  bool inlined = false;     ///< Lowering added it, whether plumbing or a body's node.
};

/// What became of a node that has bodies.
struct Expansion {
  std::vector<SiteId> bodies;  ///< Branches in order (then, else); condition and body; or callee.
  /// For each output of a branch or a loop, the Merge that holds it; kNoNode for a resource.
  std::vector<NodeId> merges;
};

/// The top level, or a function at one call path. One body can land differently at two of them.
struct Site {
  FunctionRef function;                    ///< Null for the top level.
  std::string path;                        ///< The nodes and bodies that lead here.
  std::vector<NodeId> nodes;               ///< The flat node for each of the body's.
  std::map<NodeId, Expansion> expansions;  ///< By the body's node.
};

struct FlatGraph {
  static constexpr std::int64_t kMaxNodes = 5'000'000;

  std::vector<FlatNode> nodes;
  std::vector<Site> sites;

  NodeId size() const { return static_cast<NodeId>(nodes.size()); }
  const TensorType& type(Endpoint tensor) const { return nodes[tensor.node].outputs[tensor.port]; }
  /// "node:port".
  std::string tensor_name(Endpoint tensor) const;

  /// Tells a body's node from all others, and stays the same as the graph grows. A name does
  /// neither.
  std::string origin(NodeId node) const;

  /// Appends a copy of `body` as a new site, arguments first. `function` may be null.
  SiteId add_site(const Graph& body, const FunctionRef& function, std::string path);

  /// Flattens `site`, which must be the last one added, in TensorFlow's order and with its names.
  /// A function's calls are inlined. The top level's are not, and its nodes stay fetchable.
  void lower(SiteId site);
};

/// Throws if flattening `graph` and all that it calls could pass FlatGraph::kMaxNodes.
void check_flat_size(const Graph& graph);

}  // namespace placelab
