#include "core/graph/flat_graph.h"

#include <unordered_map>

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
    for (const auto& [name, value] : graph[id].attrs.entries()) {
      if (const auto* one = std::get_if<FunctionRef>(&value)) add_body(graph[id], *one);
      if (const auto* many = std::get_if<std::vector<FunctionRef>>(&value)) {
        for (const FunctionRef& function : *many) add_body(graph[id], function);
      }
    }
  }
  if (total > FlatGraph::kMaxNodes) {
    throw Error(ErrorCode::resource_exhausted,
                "with its functions inlined, the graph would pass the limit of {} nodes",
                FlatGraph::kMaxNodes);
  }
  return total;
}

}  // namespace

std::string FlatGraph::tensor_name(Endpoint tensor) const {
  return fmt::format("{}:{}", nodes[tensor.node].name, tensor.port);
}

std::string FlatGraph::origin(NodeId node) const {
  return fmt::format("{}/{}", sites[nodes[node].site].path, nodes[node].source);
}

SiteId FlatGraph::add_site(const Graph& body, const FunctionRef& function, std::string path) {
  Site site{function, std::move(path), std::vector<NodeId>(body.size(), kNoNode)};
  const NodeId begin = size();
  const auto copy = [&](NodeId id) {
    if (site.nodes[id] != kNoNode) return;
    site.nodes[id] = size();
    nodes.push_back({body[id], static_cast<SiteId>(sites.size()), id});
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

void check_flat_size(const Graph& graph) {
  SizeCache sizes;
  flat_size(graph, sizes);
}

}  // namespace placelab
