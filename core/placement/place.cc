// Places a graph as TensorFlow runs it: the top level as a session, each call as a function.
#include "core/placement/placement.h"
#include "core/placement/placer.h"

namespace placelab {
namespace {

// Variables stay where they are, host types are on the host, and the rest come to the call.
DeviceId argument_device(const Placement& placement, NodeId call, Endpoint argument) {
  switch (placement.graph.type(argument).dtype) {
    case DType::resource:
      return std::max(placement.nodes[argument.node].device, 0);
    case DType::int32:
    case DType::string:
      return 0;
    default:
      return std::max(placement.nodes[call].device, 0);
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
  // The placer has rules of its own for these.
  const DType dtype = placement.graph.type(result.inputs[0]).dtype;
  if (dtype == DType::resource && (source->is_call() || source->direct_call)) return;
  if (dtype == DType::variant && !source->op.is(Trait::argument)) return;
  const std::optional<DeviceName> name = DeviceName::parse(request(*source).view());
  if (!name || name->empty()) return;
  const std::vector<DeviceId> matches = placement.target.matching(*name);
  if (matches.size() > 1) return;
  result.assigned = placement.target.full_name(matches.empty() ? caller : matches[0]);
}

void add_prefix(FlatGraph& graph, NodeId first, const std::string& prefix) {
  for (FlatNode& member : std::span(graph.nodes).subspan(first)) {
    member.name.insert(0, prefix);
    for (std::string& label : member.colocation) label.insert(0, prefix);
  }
}

void lower_and_place(Placement& placement, SiteId site, NodeId first, const std::string& prefix,
                     bool soft, DeviceId caller) {
  EdgeOrder edges = placement.graph.lower(site);
  placement.graph.isolate_calls(first, edges);
  if (!prefix.empty()) add_prefix(placement.graph, first, prefix);
  run_placer(placement, first, edges, soft, caller);
}

void place_function(Placement& placement, NodeId call, bool soft) {
  FlatGraph& graph = placement.graph;
  const FlatNode node = graph.nodes[call];
  const auto& function = node.attrs.get<FunctionRef>("f");
  // A call that has a problem of its own may hide more in its body.
  const DeviceId caller = std::max(placement.nodes[call].device, 0);
  const NodeId first = graph.size();
  const SiteId site = graph.add_body(node.source, node.body, function);
  const auto flat = [&](NodeId id) -> FlatNode& { return graph.nodes[graph.flat({site, id})]; };
  for (size_t i = 0; i < function->arguments.size(); ++i) {
    flat(function->arguments[i]).assigned =
        placement.target.full_name(argument_device(placement, call, node.inputs[i]));
  }
  for (const NodeId result : function->results) pin_result(placement, flat(result), caller);
  lower_and_place(placement, site, first, call == placement.entry ? "" : node.name + "/", soft,
                  caller);
}

// The bodies of a compiled call, of a call by name, and of control flow that is not lowered, all
// run on their owner's device.
void enclose(Placement& placement, NodeId owner, const std::vector<FunctionRef>& bodies) {
  FlatGraph& graph = placement.graph;
  graph.nodes[owner].compiled |= graph.nodes[owner].is_compiled();
  const FlatNode node = graph.nodes[owner];
  const NodeId outermost = node.within == kNoNode ? owner : node.within;
  const Assignment whole = placement.nodes[outermost];
  for (int index = 0; index < std::ssize(bodies); ++index) {
    const NodeId first = graph.size();
    graph.add_body(node.source, node.body + index, bodies[index]);
    add_prefix(graph, first,
               bodies.size() == 1 ? node.name + "/"
                                  : fmt::format("{}/{}/", node.name, bodies[index]->name));
    for (FlatNode& member : std::span(graph.nodes).subspan(first)) {
      member.within = outermost;
      member.compiled = node.compiled;
      member.device = {};
      const Symbol type = placement.target.devices()[std::max(whole.device, 0)].type;
      placement.nodes.push_back({whole.device,
                                 placement.target.catalog().find(member, type),
                                 whole.group,
                                 {ReasonCode::enclosed, outermost}});
    }
  }
}

}  // namespace

Placement place(const Graph& graph, Target target, const PlaceOptions& options) {
  Placement placement{std::move(target)};
  FlatGraph& flat = placement.graph;
  const SiteId top = flat.add_site(graph, nullptr);
  for (const auto& [node, device] : options.kept) {
    flat.nodes[node].assigned = placement.target.full_name(device);
  }
  for (NodeId id = 0; options.entry != kNoNode && id < graph.size(); ++id)
    flat.nodes[id].generated = id != options.entry && !graph[id].op.is(Trait::variable_handle);
  lower_and_place(placement, top, 0, "", options.soft, kNoDevice);

  if (options.entry != kNoNode) placement.entry = flat.flat({top, options.entry});
  // Placing a body adds nodes, whose own bodies are found when their turn comes.
  for (NodeId id = 0; id < flat.size(); ++id) {
    const FlatNode& node = flat.nodes[id];
    if (node.is_call() && !node.is_compiled() && node.within == kNoNode) {
      place_function(placement, id, options.soft_functions);
    } else if (const std::vector<FunctionRef> bodies = node.bodies(); !bodies.empty()) {
      enclose(placement, id, bodies);
    }
  }
  return placement;
}

}  // namespace placelab
