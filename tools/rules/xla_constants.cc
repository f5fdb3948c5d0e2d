#include "tools/rules/xla_constants.h"

#include "core/graph/site_view.h"
#include "core/ops/work.h"

namespace placelab {
namespace {

using Values = std::vector<LateValue>;

LateValue first_late(const Values& values) {
  const auto found =
      std::find_if(values.begin(), values.end(), [](LateValue value) { return bool{value}; });
  return found == values.end() ? LateValue() : *found;
}

// Recursion follows the nesting of bodies, which is limited.
class Walk : SiteView<const FlatGraph> {
 public:
  Walk(const FlatGraph& flat, SiteId id, const XlaVisitor& visit, bool certain)
      : SiteView(flat, id), visit_(visit), id_(id), certain_(certain), late_(graph) {}

  Values run(std::span<const LateValue> arguments) {
    for (size_t i = 0; i < arguments.size(); ++i)
      late_.fill(site.function->arguments[i], arguments[i]);
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      const Fate fate = placed(id).fate;
      if (fate == Fate::pruned || fate == Fate::folded ||
          node.op.is(Trait::argument, Trait::result))
        continue;
      Values inputs;
      for (const Endpoint input : node.inputs) inputs.push_back(late_[input]);
      if (fate == Fate::runs) visit_({id_, id}, inputs, certain_);
      if (const Expansion* bodies = expansion(id)) {
        const Values outputs = node.is_while() ? through_loop(id, inputs, *bodies)
                                               : through_bodies(node, inputs, *bodies);
        for (int port = 0; port < std::ssize(outputs); ++port) late_[{id, port}] = outputs[port];
      } else if (node.op.record().cost.kind == kRandomNumbers) {
        late_.fill(id, {site.nodes[id]});
      } else if (!node.op.is(Trait::folds_from_shape)) {
        late_.fill(id, first_late(inputs));
      }
    }
    Values results;
    for (size_t i = 0; site.function && i < site.function->results.size(); ++i)
      results.push_back(late_[result(i)]);
    return results;
  }

 private:
  Values through_loop(NodeId id, Values state, const Expansion& loop) const {
    const SiteView body(flat, loop.bodies[1]);
    for (size_t i = 0; i < state.size(); ++i) {
      if (!body.passes_on(i)) state[i] = {site.nodes[id]};
    }
    for (const SiteId each : loop.bodies) Walk(flat, each, visit_, certain_).run(state);
    return state;
  }

  Values through_bodies(const Node& node, const Values& inputs, const Expansion& bodies) const {
    const bool branches = node.is_if() || node.is_case();
    const bool certain = certain_ && (!node.is_case() || inputs[0]);
    Values outputs(node.outputs.size(), branches ? inputs[0] : LateValue());
    for (const SiteId each : bodies.bodies) {
      const Values results =
          Walk(flat, each, visit_, certain).run(std::span(inputs).subspan(branches ? 1 : 0));
      for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = first_late({outputs[i], results[i]});
    }
    return outputs;
  }

  const XlaVisitor& visit_;
  SiteId id_;
  bool certain_;
  PerTensor<LateValue> late_;
};

}  // namespace

void visit_cluster(const FlatGraph& flat, SiteId site, const XlaVisitor& visit) {
  Walk(flat, site, visit, true).run({});
}

}  // namespace placelab
