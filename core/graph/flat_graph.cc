#include "core/graph/flat_graph.h"

#include <unordered_map>

#include "core/base/large_vector.h"

namespace placelab {
namespace {

struct Size {
  std::int64_t nodes = 0;
  std::int64_t names = 0;  // With the labels.
  std::int64_t name_bytes = 0;
};
using SizeCache = std::unordered_map<const Function*, Size>;

// An upper bound on what `graph` becomes. Each function is counted once.
Size flat_size(const Graph& graph, SizeCache& sizes) {
  Size total;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    total.nodes +=
        node_weight(node.inputs.size() + node.control_inputs.size(), node.outputs.size());
    total.names += 1 + std::ssize(node.colocation);
    total.name_bytes += std::ssize(node.name);
    for (const std::string& label : node.colocation)
      total.name_bytes += std::ssize(label) + std::int64_t{sizeof(label)};
    for (const FunctionRef& function : node.attrs.functions()) {
      if (!sizes.contains(function.get())) {
        const Size size = flat_size(function->body, sizes);
        sizes[function.get()] = size;
      }
      const Size& body = sizes[function.get()];
      // A loop's two bodies share five nodes of plumbing for each variable.
      const std::int64_t plumbing =
          3 * std::ssize(node.inputs) + std::ssize(node.outputs) + kNodesOfACall;
      check_flat_size(total.nodes += body.nodes + plumbing);
      total.names += body.names + plumbing;
      total.name_bytes += body.name_bytes + (body.names + plumbing) * std::ssize(node.name);
    }
    check_flat_size(total.nodes);
    if (total.name_bytes > 1 << 30) {
      throw Error(ErrorCode::resource_exhausted,
                  "with its functions inlined, the graph's names would pass the limit of 1 GiB");
    }
  }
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
                "with its functions inlined, the graph would pass the limit of {} nodes. A node "
                "counts once for each of its outputs",
                FlatGraph::kMaxNodes);
  }
}

void check_flat_size(const Graph& graph) {
  SizeCache sizes;
  flat_size(graph, sizes);
}

}  // namespace placelab
