#include "core/graph/flat_graph.h"

#include "core/base/large_vector.h"

namespace placelab {
std::string FlatGraph::tensor_name(Endpoint tensor) const {
  return fmt::format("{}:{}", nodes[tensor.node].name, tensor.port);
}

std::string FlatGraph::origin(NodeId node) const {
  return fmt::format("{}/{}", sites[nodes[node].source.site].path, nodes[node].source.node);
}

SiteId FlatGraph::add_site(const Graph& body, const FunctionRef& function) {
  Site site{function, &body, "", std::vector<NodeId>(body.size(), kNoNode)};
  const NodeId begin = size();
  if (begin == 0) reserve_large(nodes, body.size());
  const auto copy = [&](NodeId id) {
    if (site.nodes[id] != kNoNode) return;
    site.nodes[id] = size();
    const Source source{static_cast<SiteId>(sites.size()), id};
    nodes.push_back({body[id], source, 0, source});
    nodes.back().generated = body[id].op.is(Trait::argument, Trait::result);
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

}  // namespace placelab
