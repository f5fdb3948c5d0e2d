#include <deque>

#include "core/graph/site_view.h"
#include "tools/tensorflow/passes/passes.h"

namespace placelab {
namespace {

// Follows what is needed backwards, into and out of bodies.
class Pruner {
 public:
  explicit Pruner(FlatGraph& flat) : flat_(flat) {
    for (SiteId site = 0; site < std::ssize(flat.sites); ++site) bodies_.emplace_back(flat, site);
  }

  void prune(const PlanRequest& request) {
    for (const PlanRequest::Feed& feed : request.feeds) bodies_[0].tensors[feed.tensor] = true;
    for (const Endpoint fetch : request.fetches) need(0, fetch);
    while (!pending_.empty()) {
      const auto [site, tensor] = pending_.back();
      pending_.pop_back();
      visit(site, tensor);
    }
    for (const PlanRequest::Feed& feed : request.feeds) bodies_[0].nodes[feed.tensor.node] = true;
    for (Body& body : bodies_) mark(body);
  }

 private:
  struct Body : SiteView<FlatGraph> {
    Body(FlatGraph& flat, SiteId id) : SiteView(flat, id), tensors(graph), nodes(graph.size()) {
      for (int i = 0; site.function && i < std::ssize(site.function->arguments); ++i)
        arguments[site.function->arguments[i]] = i;
    }

    PerTensor<bool> tensors;
    std::vector<bool> nodes;
    std::map<NodeId, int> arguments;
  };

  void need(SiteId site, Endpoint tensor) {
    Body& body = bodies_[site];
    if (tensor.port >= 0) {
      if (body.tensors[tensor]) return;
      body.tensors[tensor] = true;
    }
    pending_.emplace_back(site, tensor);
  }

  void visit(SiteId site, Endpoint tensor) {
    Body& body = bodies_[site];
    const NodeId id = tensor.node;
    const Node& node = body.graph[id];
    const Expansion* inner = body.expansion(id);
    if (inner != nullptr && tensor.port >= 0) {
      for (const SiteId each : std::span(inner->bodies).subspan(node.is_while() ? 1 : 0))
        need(each, bodies_[each].result(tensor.port));
      if (node.is_while()) need(site, node.inputs[tensor.port]);
    }
    if (body.nodes[id]) return;
    body.nodes[id] = true;
    for (const NodeId input : node.control_inputs) need(site, {input, Endpoint::kControl});
    const FlatNode& placed = body.placed(id);
    if (inner != nullptr) {
      enter(site, id, *inner);
    } else if (const auto argument = body.arguments.find(id); argument != body.arguments.end()) {
      leave(body.site.owner, argument->second);
    } else if (placed.fate == Fate::merged) {
      for (int port = 0; port < std::ssize(node.outputs); ++port)
        need(site, {placed.twin.node, placed.twin.port + port});
    } else if (placed.fate != Fate::folded) {
      for (const Endpoint input : node.inputs) need(site, input);
    }
  }

  // What is not inlined or lowered takes all its inputs, and gives all its outputs.
  void enter(SiteId site, NodeId id, const Expansion& inner) {
    const Body& body = bodies_[site];
    const Node& node = body.graph[id];
    for (const SiteId each : inner.bodies) {
      for (const NodeId effect : flat_.sites[each].function->control_results)
        need(each, {effect, Endpoint::kControl});
    }
    if (node.is_while()) need(inner.bodies[0], bodies_[inner.bodies[0]].result(0));
    if (node.is_if() || node.is_case()) need(site, node.inputs[0]);
    if (body.is_open_call(id) || body.placed(id).bodies().empty()) return;
    for (const Endpoint input : node.inputs) need(site, input);
    for (int port = 0; port < std::ssize(node.outputs); ++port) need(site, {id, port});
  }

  // A loop's variable comes from outside, and from the trip before.
  void leave(Source owner, int argument) {
    const Node& node = flat_.written(owner);
    need(owner.site, node.is_while()
                         ? Endpoint{owner.node, argument}
                         : node.inputs[argument + (node.is_if() || node.is_case() ? 1 : 0)]);
  }

  void mark(Body& body) {
    for (NodeId id = 0; id < body.graph.size(); ++id) {
      if (body.nodes[id] || body.graph[id].op.is(Trait::argument, Trait::result)) continue;
      // What was folded on the way to a constant stays so, unless it would count as much memory.
      FlatNode& node = body.placed(id);
      if (node.fate != Fate::folded || node.op.is(Trait::fills)) node.fate = Fate::pruned;
    }
    for (const auto& [id, inner] : body.site.expansions) {
      for (int port = 0; port < std::ssize(inner.merges); ++port) {
        if (inner.merges[port] != kNoNode && !body.tensors[{id, port}])
          flat_.nodes[inner.merges[port]].fate = Fate::pruned;
      }
    }
  }

  FlatGraph& flat_;
  std::deque<Body> bodies_;
  std::vector<std::pair<SiteId, Endpoint>> pending_;
};

}  // namespace

void prune(Placement& placement, const StepRequest& step) {
  Pruner(placement.graph).prune(step.request);
}

}  // namespace placelab
