#include "core/graph/flat_graph.h"

#include <unordered_map>

#include "core/graph/large_vector.h"

namespace placelab {
namespace {

using SizeCache = std::unordered_map<const Function*, std::int64_t>;

// An upper bound on the nodes that `graph` becomes. Each function is counted once.
std::int64_t flat_size(const Graph& graph, SizeCache& sizes) {
  std::int64_t total = graph.size();
  const auto add_body = [&](const Node& node, const FunctionRef& function) {
    if (!sizes.contains(function.get())) {
      const std::int64_t size = flat_size(function->body, sizes);
      sizes[function.get()] = size;
    }
    // A loop's two bodies share five nodes of plumbing for each variable.
    total += sizes[function.get()] + 3 * std::ssize(node.inputs) + std::ssize(node.outputs) + 8;
  };
  for (NodeId id = 0; id < graph.size() && total <= FlatGraph::kMaxNodes; ++id) {
    for (const FunctionRef& function : graph[id].attrs.functions()) add_body(graph[id], function);
  }
  check_flat_size(total);
  return total;
}

}  // namespace

std::string FlatGraph::tensor_name(Endpoint tensor) const {
  return fmt::format("{}:{}", nodes[tensor.node].name, tensor.port);
}

std::string FlatGraph::origin(NodeId node) const {
  return fmt::format("{}/{}", sites[nodes[node].source.site].path, nodes[node].source.node);
}

SiteId FlatGraph::add_site(const Graph& body, const FunctionRef& function) {
  Site site{function, "", std::vector<NodeId>(body.size(), kNoNode)};
  const NodeId begin = size();
  if (begin == 0) reserve_large(nodes, body.size());
  const auto copy = [&](NodeId id) {
    if (site.nodes[id] != kNoNode) return;
    site.nodes[id] = size();
    const Source source{static_cast<SiteId>(sites.size()), id};
    nodes.push_back({body[id], source, 0, source});
    nodes.back().generated = body[id].op == "_Arg" || body[id].op == "_Retval";
  };
  if (function) {
    for (const NodeId id : function->arguments) copy(id);
  }
  for (NodeId id = 0; id < body.size(); ++id) copy(id);
  for (FlatNode& node : std::span(nodes).subspan(begin)) {
    for (Endpoint& input : node.inputs) input.node = site.nodes[input.node];
    for (NodeId& input : node.control_inputs) input = site.nodes[input];
  }
  sites.push_back(std::move(site));
  return static_cast<SiteId>(sites.size() - 1);
}

SiteId FlatGraph::add_body(Source owner, int index, const FunctionRef& function) {
  const SiteId site = add_site(function->body, function);
  sites[site].path = fmt::format("{}/{}.{}", sites[owner.site].path, owner.node, index);
  sites[site].owner = owner;
  std::vector<SiteId>& bodies = sites[owner.site].expansions[owner.node].bodies;
  bodies.resize(std::max<size_t>(bodies.size(), index + 1));
  return bodies[index] = site;
}

EdgeOrder FlatGraph::plain_edges(NodeId begin) const {
  EdgeOrder edges;
  EdgeOrder back;
  for (NodeId id = begin; id < size(); ++id) {
    for (int port = 0; port < std::ssize(nodes[id].inputs); ++port) {
      (nodes[id].inputs[port].node < id ? edges : back).push_back({id, port});
    }
  }
  edges.insert(edges.end(), back.begin(), back.end());
  return edges;
}

void check_flat_size(std::int64_t nodes) {
  if (nodes > FlatGraph::kMaxNodes) {
    throw Error(ErrorCode::resource_exhausted,
                "with its functions inlined, the graph would pass the limit of {} nodes",
                FlatGraph::kMaxNodes);
  }
}

void check_flat_size(const Graph& graph) {
  SizeCache sizes;
  flat_size(graph, sizes);
}

}  // namespace placelab
