// Internal. A graph with its control flow lowered and its calls inlined, as TensorFlow places it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/graph.h"

namespace placelab {

using SiteId = int;

/// A node as its author wrote it.
struct Source {
  SiteId site = 0;
  NodeId node = kNoNode;  ///< In the site's body.

  auto operator<=>(const Source&) const = default;
};

/// What the passes have made of a node.
enum class Fate : std::uint8_t {
  runs,
  pruned,  ///< Nothing needs it.
  folded,  ///< It has become a constant.
  merged,  ///< Its `twin` gives its results.
};

struct FlatNode : Node {
  Source source;  ///< No node for plumbing, but a call that lowering made has its owner's.
  int body = 0;   ///< For such a call: which of the owner's bodies it runs.
  Source asker;   ///< Whose request `device` is.
  /// If set, the placer never sees this node: it is in a body that runs wherever that node does.
  NodeId within = kNoNode;
  Symbol assigned;             ///< A full device name, if the node's device is settled beforehand.
  bool generated = false;      ///< Plumbing: no user wrote it.
  bool inlined = false;        ///< Lowering added it, whether plumbing or a body's node.
  bool control_first = false;  ///< For metadata: its first control edge is older than its input.
  bool compiled = false;       ///< It is an XLA cluster, or in one.
  bool spliced = false;        ///< It is a call that a pass has inlined.
  Fate fate = Fate::runs;
  Endpoint twin;  ///< In the site's body, and earlier: what stands for its first output.
};

/// What became of a node that has bodies.
struct Expansion {
  std::vector<SiteId> bodies;  ///< Branches in order (then, else); condition and body; or callee.
  /// For each output of a branch or a loop, the Merge that holds it; kNoNode for a resource.
  std::vector<NodeId> merges;
  std::optional<std::int64_t> trips;  ///< Of a loop, at most, if shape inference has found that.
  bool may_stop_early = false;        ///< Its condition depends on more than that count.
};

/// The top level, or a function at one call path. One body can land differently at two of them.
struct Site {
  FunctionRef function;                    ///< Null for the top level.
  const Graph* body;                       ///< The function's, or the graph that was placed.
  std::string path;                        ///< The nodes and bodies that lead here.
  std::vector<NodeId> nodes;               ///< The flat node for each of the body's.
  std::map<NodeId, Expansion> expansions;  ///< By the body's node.
  Source owner;                            ///< The node whose body this is.
};

/// Data edges, each as its consumer and that node's input, in the order that TensorFlow has them.
using EdgeOrder = std::vector<Endpoint>;

struct FlatGraph {
  std::vector<FlatNode> nodes;
  std::vector<Site> sites;

  NodeId size() const { return static_cast<NodeId>(nodes.size()); }
  const TensorType& type(Endpoint tensor) const { return nodes[tensor.node].outputs[tensor.port]; }
  /// "node:port".
  std::string tensor_name(Endpoint tensor) const;

  /// Tells a body's node from all others, and stays the same as the graph grows. A name does
  /// neither.
  std::string origin(NodeId node) const;

  /// The flat node that bears the name of `source`.
  NodeId flat(Source source) const { return sites[source.site].nodes[source.node]; }

  /// The node at `source` in its body.
  const Node& written(Source source) const { return (*sites[source.site].body)[source.node]; }
  /// Appends a copy of `body` as a new site, arguments first. `function` may be null.
  SiteId add_site(const Graph& body, const FunctionRef& function);
  /// The same for body number `index` of the node `owner`, whose expansion then has it.
  SiteId add_body(Source owner, int index, const FunctionRef& function);

  /// Flattens `site`, which must be the last one added, in TensorFlow's order and with its names.
  /// A function's calls are inlined. The top level's are not, and its nodes stay fetchable.
  EdgeOrder lower(SiteId site);
  /// Of the nodes from `begin` on, if nothing was lowered.
  EdgeOrder plain_edges(NodeId begin) const;
  /// Puts an Identity on each edge of the calls from `begin` on that return a resource.
  void isolate_calls(NodeId begin, EdgeOrder& edges);
};

/// Whether the placer must look into a call, to learn where its results are.
bool returns_resource(const Node& node);

}  // namespace placelab
