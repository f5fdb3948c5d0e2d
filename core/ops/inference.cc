#include "core/ops/inference.h"

#include "core/base/interrupt.h"
#include "core/ops/facts.h"

namespace placelab {
namespace {

using shapes::Fact;
using shapes::widen;
using Facts = std::vector<Fact>;

// Each loop multiplies the passes over what is inside it. Past either limit, nothing is assumed of
// a loop's variables.
constexpr int kMaxLoopDepth = 3;
constexpr int kMaxPasses = 8;

const shapes::Rules& rules() {
  static const shapes::Rules all = [] {
    shapes::Rules rules;
    for (const auto add :
         {shapes::add_array_rules, shapes::add_image_rules, shapes::add_indexing_rules,
          shapes::add_list_rules, shapes::add_math_rules, shapes::add_network_rules,
          shapes::add_sparse_rules, shapes::add_state_rules})
      add(rules);
    return rules;
  }();
  return all;
}

// A number that changes by the same amount on each trip of a loop.
struct Counter {
  double start = shapes::kOpen;
  double step = shapes::kOpen;
};

// How often `low < high` holds, or `low <= high`, before it first does not. NaN if that is unknown.
double trips_while(const Counter& low, const Counter& high, bool or_equal) {
  const double gap = high.start - low.start;
  const double closing = low.step - high.step;
  if (gap < 0 || (gap == 0 && !or_equal)) return 0;
  if (gap >= 0 && closing <= 0) return HUGE_VAL;
  return or_equal ? std::floor(gap / closing) + 1 : std::ceil(gap / closing);
}

bool makes_dataset(std::string_view op, DType output) {
  return output == DType::variant && op.find("Dataset") != std::string_view::npos;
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
    if (id % 1024 == 0) poll_interrupt();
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
    } else if (!outputs.empty() && makes_dataset(node.op.view(), node.outputs[0].dtype)) {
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

  // In a loop's body: what each trip adds to a number, or to the length of a list.
  double increment(size_t index) {
    const auto is_own = [&](Endpoint tensor) {
      return behind_identities(tensor).node == site_.function->arguments[index];
    };
    const Endpoint result = graph_[site_.function->results[index]].inputs[0];
    if (is_own(result)) return 0;
    const Node& last = graph_[behind_identities(result).node];
    if (last.inputs.size() != 2) return shapes::kOpen;
    const bool adds = last.op == "AddV2" || last.op == "Add";
    if (!is_own(last.inputs[0]))
      return adds && is_own(last.inputs[1]) ? scalar(last.inputs[0]) : shapes::kOpen;
    return adds                              ? scalar(last.inputs[1])
           : last.op == "Sub"                ? -scalar(last.inputs[1])
           : last.op == "TensorListPushBack" ? 1
                                             : shapes::kOpen;
  }

  // In a loop's condition: the first trip at which one of its comparisons fails.
  void count_trips(const Facts& initial, SiteInference& body, Expansion& loop) {
    const std::vector<NodeId>& arguments = site_.function->arguments;
    const auto counter = [&](Endpoint tensor) -> Counter {
      const size_t index =
          std::find(arguments.begin(), arguments.end(), behind_identities(tensor).node) -
          arguments.begin();
      if (!std::isnan(scalar(tensor)) || index == arguments.size()) return {scalar(tensor), 0};
      return initial[index].values.size() == 1
                 ? Counter{initial[index].values[0], body.increment(index)}
                 : Counter();
    };
    double least = HUGE_VAL;
    std::vector<Endpoint> terms{graph_[site_.function->results[0]].inputs[0]};
    loop.may_stop_early = false;
    for (size_t i = 0; i < terms.size(); ++i) {
      const Node& term = graph_[behind_identities(terms[i]).node];
      if (term.op == "LogicalAnd" && terms.size() < 100) {
        terms.insert(terms.end(), term.inputs.begin(), term.inputs.end());
        continue;
      }
      const bool rises = term.op == "Less" || term.op == "LessEqual";
      const bool falls = term.op == "Greater" || term.op == "GreaterEqual";
      const double trips =
          (rises || falls) && term.inputs.size() == 2
              ? trips_while(counter(term.inputs[rises ? 0 : 1]),
                            counter(term.inputs[rises ? 1 : 0]), term.op.view().ends_with("Equal"))
          : scalar(terms[i]) == 1 ? HUGE_VAL
                                  : shapes::kOpen;
      loop.may_stop_early = loop.may_stop_early || std::isnan(trips);
      least = std::fmin(least, trips);
    }
    loop.trips = least < 0x1p53 ? std::optional(static_cast<std::int64_t>(least)) : std::nullopt;
  }

  // In a loop's body. Its gradient makes as many trips as a counter says at the end.
  void finish_counters(const Facts& initial, double trips, Facts& state) {
    for (size_t i = 0; i < state.size(); ++i) {
      const double added = trips * increment(i);
      const DType dtype = graph_[site_.function->arguments[i]].outputs[0].dtype;
      if (!(std::abs(added) < 0x1p31)) continue;
      if (initial[i].values.size() == 1 && state[i].shape.elements() == 1 &&
          (dtype == DType::int32 || dtype == DType::int64))
        state[i].values = {initial[i].values[0] + added};
      if (!initial[i].contents || !state[i].contents) continue;
      auto list = std::make_shared<shapes::Contents>(*state[i].contents);
      list->length = shapes::plus(initial[i].contents->length, static_cast<std::int64_t>(added));
      state[i].contents = std::move(list);
    }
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
      inside(expansion.bodies[0], state, loop_depth_ + 1).count_trips(initial, body, expansion);
      if (expansion.trips && !expansion.may_stop_early)
        body.finish_counters(initial, static_cast<double>(*expansion.trips), state);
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

bool has_shape_rule(const Signature& op) {
  const Node node{.op = op.op};
  return op.outputs.empty() || rules().find(op.op.view()) != nullptr || node.is_call() ||
         node.is_if() || node.is_case() || node.is_while() || node.is_merge() ||
         makes_dataset(op.op.view(), op.outputs[0].type) || op.op == "_Arg" ||
         op.op.view().starts_with("Placeholder");
}

void infer_shapes(const Graph& graph, FlatGraph& flat, const std::map<Endpoint, Shape>& given) {
  std::map<Endpoint, Fact> facts;
  for (const auto& [tensor, shape] : given) facts[tensor].shape = shape;
  SiteInference(graph, flat, 0, 0).run(facts);
}

}  // namespace placelab
