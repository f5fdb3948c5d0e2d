// Places a graph as TensorFlow runs it: the top level as a session, each call as a function.
#include "core/placement/placement.h"
#include "core/placement/placer.h"

namespace placelab {
namespace {

// Variables stay where they are, host types are on the host, and the rest come to the call.
DeviceId argument_device(const Placement& placement, NodeId call, Endpoint argument) {
  switch (placement.graph.type(argument).dtype) {
    case DType::resource:
      return placement.nodes[argument.node].device;
    case DType::int32:
    case DType::string:
      return 0;
    default:
      return placement.nodes[call].device;
  }
}

// A result stays where its value was asked to be made, if that is one device.
void pin_result(Placement& placement, FlatNode& result, DeviceId caller) {
  const auto request = [](const FlatNode& node) {
    return node.assigned.empty() ? node.device : node.assigned;
  };
  const FlatNode* source = &placement.graph.nodes[result.inputs[0].node];
  while (request(*source).empty() && source->colocation.empty() && source->is_identity()) {
    source = &placement.graph.nodes[source->inputs[0].node];
  }
  if (!source->colocation.empty()) {
    result.colocation = {source->colocation.front()};
    return;
  }
  const std::optional<DeviceName> name = DeviceName::parse(request(*source).view());
  if (!name || name->empty()) return;
  const std::vector<DeviceId> matches = placement.target.matching(*name);
  if (matches.size() > 1) return;
  result.assigned = placement.target.full_name(matches.empty() ? caller : matches[0]);
}

SiteId place_function(Placement& placement, NodeId call) {
  FlatGraph& graph = placement.graph;
  const FlatNode node = graph.nodes[call];
  const auto& function = node.attrs.get<FunctionRef>("f");
  // A call that has a problem of its own may hide more in its body.
  const DeviceId caller = std::max(placement.nodes[call].device, 0);
  const NodeId first = graph.size();
  const SiteId site = graph.add_site(function->body, function, graph.origin(call));
  const auto flat = [&](NodeId id) -> FlatNode& {
    return graph.nodes[graph.sites[site].nodes[id]];
  };
  for (size_t i = 0; i < function->arguments.size(); ++i) {
    flat(function->arguments[i]).assigned =
        placement.target.full_name(argument_device(placement, call, node.inputs[i]));
  }
  for (const NodeId result : function->results) pin_result(placement, flat(result), caller);
  graph.lower(site);
  for (FlatNode& member : std::span(graph.nodes).subspan(first)) {
    member.name = fmt::format("{}/{}", node.name, member.name);
    for (std::string& label : member.colocation) label = fmt::format("{}/{}", node.name, label);
  }
  run_placer(placement, first, true, caller);
  return site;
}

}  // namespace

Placement place(const Graph& graph, Target target, const PlaceOptions& options) {
  check_flat_size(graph);
  Placement placement{std::move(target)};
  FlatGraph& flat = placement.graph;
  const SiteId top = flat.add_site(graph, nullptr, "");
  for (const auto& [node, device] : options.kept) {
    flat.nodes[node].assigned = placement.target.full_name(device);
  }
  flat.lower(top);
  run_placer(placement, 0, options.soft, kNoDevice);

  // Placing a body adds sites, whose own calls are found when their turn comes.
  for (SiteId site = 0; site < std::ssize(flat.sites); ++site) {
    for (NodeId id = 0; id < std::ssize(flat.sites[site].nodes); ++id) {
      const NodeId call = flat.sites[site].nodes[id];
      const Node& node = flat.nodes[call];
      if (!node.is_call() || node.attrs.get_or("_XlaMustCompile", false)) continue;
      const SiteId body = place_function(placement, call);
      flat.sites[site].expansions[id].bodies = {body};
    }
  }
  return placement;
}

}  // namespace placelab
