#include "core/shapes/infer.h"

#include "core/graph/shape_rules.h"
#include "core/shapes/rules.h"

namespace placelab {
namespace {

using shapes::Fact;
using Facts = std::vector<Fact>;

// Each loop multiplies the passes over what is inside it. Past either limit, nothing is assumed of
// a loop's variables.
constexpr int kMaxLoopDepth = 3;
constexpr int kMaxPasses = 6;

const shapes::Rules& rules() {
  static const shapes::Rules all = [] {
    shapes::Rules rules;
    for (const auto add :
         {shapes::add_array_rules, shapes::add_indexing_rules, shapes::add_math_rules,
          shapes::add_network_rules, shapes::add_state_rules})
      add(rules);
    return rules;
  }();
  return all;
}

// Leaves of `fact` what also holds of `other`, and says whether anything went.
bool widen(Fact& fact, const Fact& other) {
  Fact both{common_shape(fact.shape, other.shape), {}, common_shape(fact.held, other.held)};
  bool changed = both.shape != fact.shape || both.held != fact.held;
  const bool comparable = fact.shape == other.shape && fact.values.size() == other.values.size();
  for (size_t i = 0; i < fact.values.size(); ++i) {
    const bool same = comparable && fact.values[i] == other.values[i];
    changed = changed || (!same && !std::isnan(fact.values[i]));
    if (comparable) both.values.push_back(same ? fact.values[i] : shapes::kOpen);
  }
  fact = std::move(both);
  return changed;
}

// Infers one site. Recursion follows the nesting of bodies, which is limited.
class SiteInference {
 public:
  SiteInference(const Graph& graph, FlatGraph& flat, SiteId site, int loop_depth)
      : graph_(graph), flat_(flat), site_(flat.sites[site]), loop_depth_(loop_depth) {
    size_t count = 0;
    for (NodeId id = 0; id < graph.size(); ++id) {
      firsts_.push_back(count);
      count += graph[id].outputs.size();
    }
    facts_.resize(count);
  }

  void run(const std::map<Endpoint, Fact>& given) {
    for (int pass = 0;; ++pass) {
      for (NodeId id = 0; id < graph_.size(); ++id) infer(id, given, pass);
      if (!widen_merges()) return;
    }
  }

 private:
  Fact& fact(Endpoint tensor) { return facts_[firsts_[tensor.node] + tensor.port]; }

  void infer(NodeId id, const std::map<Endpoint, Fact>& given, int pass) {
    const Node& node = graph_[id];
    const std::span<Fact> outputs(facts_.data() + firsts_[id], node.outputs.size());
    std::fill(outputs.begin(), outputs.end(), Fact());
    inputs_.clear();
    for (const Endpoint input : node.inputs) inputs_.push_back(&fact(input));
    const auto expansion = site_.expansions.find(id);
    if (expansion != site_.expansions.end()) {
      const Facts results = through_bodies(node, expansion->second);
      std::copy_n(results.begin(), std::min(results.size(), outputs.size()), outputs.begin());
    } else if (node.is_merge() && outputs.size() == 2) {
      outputs[0] = pass < kMaxPasses ? merged(id) : Fact();
      outputs[1].shape = {};
    } else if (const shapes::Rule rule = rules().find(node.op.view())) {
      try {
        rule({node, inputs_, outputs});
      } catch (const shapes::Unknown&) {  // NOLINT(bugprone-empty-catch): the rest stays open.
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): TensorFlow will say what is wrong.
      }
    } else if (!outputs.empty() && node.op.view().find("Dataset") != std::string_view::npos &&
               node.outputs[0].dtype == DType::variant) {
      outputs[0].shape = {};
    }
    for (int port = 0; port < std::ssize(outputs); ++port) {
      if (const auto known = given.find({id, port}); known != given.end())
        outputs[port] = known->second;
      settle(node.outputs[port], outputs[port]);
      const NodeId merge = expansion != site_.expansions.end() && !expansion->second.merges.empty()
                               ? expansion->second.merges[port]
                               : kNoNode;
      if (merge != kNoNode) flat_.nodes[merge].outputs[0].shape = outputs[port].shape;
      // A node that lowering replaced may have left only its name behind.
      std::vector<TensorType>& types = flat_.nodes[site_.nodes[id]].outputs;
      if (port < std::ssize(types)) types[port].shape = outputs[port].shape;
    }
  }

  static void settle(const TensorType& declared, Fact& found) {
    found.shape = shapes::refined(declared.shape, found.shape);
    try {
      TensorType{declared.dtype, found.shape}.bytes();
    } catch (const Error&) {
      found = {declared.shape};  // No tensor is that large.
    }
    if (!found.values.empty() && !found.has_values()) found.values.clear();
  }

  // A TensorFlow 1 Merge: what enters, and what came back around the loop in earlier passes.
  Fact merged(NodeId id) {
    std::optional<Fact> all;
    if (const auto earlier = loop_merges_.find(id); earlier != loop_merges_.end())
      all = earlier->second;
    for (const Endpoint input : graph_[id].inputs) {
      if (input.node >= id) {
        back_edges_.emplace_back(id, input);
      } else if (all) {
        widen(*all, fact(input));
      } else {
        all = fact(input);
      }
    }
    return all.value_or(Fact());
  }

  bool widen_merges() {
    bool changed = false;
    for (const auto& [merge, input] : std::exchange(back_edges_, {})) {
      changed = widen(fact({merge, 0}), fact(input)) || changed;
      loop_merges_[merge] = fact({merge, 0});
    }
    return changed;
  }

  SiteInference inside(SiteId site, std::span<const Fact> arguments, int loop_depth) {
    const Function& function = *flat_.sites[site].function;
    std::map<Endpoint, Fact> given;
    for (size_t i = 0; i < arguments.size(); ++i) given[{function.arguments[i], 0}] = arguments[i];
    SiteInference body(function.body, flat_, site, loop_depth);
    body.run(given);
    return body;
  }

  Facts results() {
    Facts all;
    for (const NodeId result : site_.function->results)
      all.push_back(fact(graph_[result].inputs[0]));
    return all;
  }

  Facts call(SiteId site, std::span<const Fact> arguments, int loop_depth) {
    return inside(site, arguments, loop_depth).results();
  }

  Endpoint behind_identities(Endpoint tensor) const {
    while (graph_[tensor.node].is_identity() && !graph_[tensor.node].inputs.empty())
      tensor = graph_[tensor.node].inputs[0];
    return tensor;
  }

  double scalar(Endpoint tensor) {
    return fact(tensor).values.size() == 1 ? fact(tensor).values[0] : shapes::kOpen;
  }

  // In a loop's body: what each trip adds to a variable.
  double increment(size_t index) {
    const Node& sum =
        graph_[behind_identities(graph_[site_.function->results[index]].inputs[0]).node];
    const bool counts = (sum.op == "AddV2" || sum.op == "Add") && sum.inputs.size() == 2 &&
                        behind_identities(sum.inputs[0]).node == site_.function->arguments[index];
    return counts ? scalar(sum.inputs[1]) : shapes::kOpen;
  }

  // In a loop's condition: the first trip at which a counter in it reaches its limit.
  std::optional<std::int64_t> trips(const Facts& initial, SiteInference& body) {
    const std::vector<NodeId>& arguments = site_.function->arguments;
    double least = 0x1p53;
    std::vector<Endpoint> terms{graph_[site_.function->results[0]].inputs[0]};
    for (size_t i = 0; i < terms.size() && i < 100; ++i) {
      const Node& term = graph_[behind_identities(terms[i]).node];
      if (term.op == "LogicalAnd")
        terms.insert(terms.end(), term.inputs.begin(), term.inputs.end());
      if (term.op != "Less" || term.inputs.size() != 2) continue;
      const size_t index =
          std::find(arguments.begin(), arguments.end(), behind_identities(term.inputs[0]).node) -
          arguments.begin();
      if (index == arguments.size() || initial[index].values.size() != 1 ||
          !(body.increment(index) > 0))
        continue;
      least = std::fmin(least, std::ceil((scalar(term.inputs[1]) - initial[index].values[0]) /
                                         body.increment(index)));
    }
    return least < 0x1p53 ? std::optional(static_cast<std::int64_t>(std::max(least, 0.0)))
                          : std::nullopt;
  }

  Facts through_bodies(const Node& node, Expansion& expansion) {
    Facts inputs;
    for (const Fact* input : inputs_) inputs.push_back(*input);
    if (node.is_while()) return through_loop(inputs, expansion);
    const std::span arguments = std::span(inputs).subspan(node.is_if() || node.is_case() ? 1 : 0);
    Facts results = call(expansion.bodies[0], arguments, loop_depth_);
    for (const SiteId site : std::span(expansion.bodies).subspan(1)) {
      const Facts others = call(site, arguments, loop_depth_);
      for (size_t i = 0; i < results.size(); ++i) widen(results[i], others[i]);
    }
    return results;
  }

  Facts through_loop(const Facts& initial, Expansion& expansion) {
    Facts state = initial;
    for (int pass = 0;; ++pass) {
      if (pass >= kMaxPasses || loop_depth_ >= kMaxLoopDepth) state.assign(state.size(), {});
      SiteInference body = inside(expansion.bodies[1], state, loop_depth_ + 1);
      const Facts next = body.results();
      bool changed = false;
      for (size_t i = 0; i < state.size(); ++i) changed = widen(state[i], next[i]) || changed;
      if (changed) continue;
      expansion.trips = inside(expansion.bodies[0], state, loop_depth_ + 1).trips(initial, body);
      return state;
    }
  }

  const Graph& graph_;
  FlatGraph& flat_;
  Site& site_;
  int loop_depth_;
  std::vector<size_t> firsts_;  // By node: where its outputs start in facts_.
  Facts facts_;
  std::vector<const Fact*> inputs_;
  std::vector<std::pair<NodeId, Endpoint>> back_edges_;
  std::map<NodeId, Fact> loop_merges_;
};

}  // namespace

void infer_shapes(const Graph& graph, FlatGraph& flat, const std::map<Endpoint, Shape>& given) {
  std::map<Endpoint, Fact> facts;
  for (const auto& [tensor, shape] : given) facts[tensor].shape = shape;
  SiteInference(graph, flat, 0, 0).run(facts);
}

}  // namespace placelab
