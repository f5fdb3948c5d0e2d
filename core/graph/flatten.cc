#include "core/graph/flat_graph.h"

#include <optional>
#include <unordered_map>

#include "core/graph/device_name.h"
#include "core/graph/make_node.h"

namespace placelab {
namespace {

// Rewrites the nodes from `begin` on. Nodes are visited by id, those that it adds included.
// A replaced node is only marked, and its consumers find their new producers when they are needed.
class Lowering {
 public:
  Lowering(FlatGraph& graph, SiteId site)
      : graph_(graph),
        nodes_(graph.nodes),
        first_site_(site),
        begin_(graph.size() - static_cast<NodeId>(graph.sites[site].nodes.size())),
        in_function_(graph.sites[site].function != nullptr) {}

  EdgeOrder run() {
    for (NodeId id = begin_; id < graph_.size(); ++id) {
      FlatNode& node = nodes_[id];
      const bool call = node.is_call() || node.direct_call;
      if (call ? !in_function_ && !node.generated : !wants_lowering(node)) continue;
      if (node.is_compiled()) continue;
      if (!call) {
        node.is_while() ? lower_loop(id) : lower_branches(id);
      } else if (const auto& callee = node.attrs.get<FunctionRef>("f"); can_inline(*callee)) {
        inline_call(id);
      } else if (node.generated) {
        node.op = OpType(callee->name);
        node.direct_call = true;
      }
    }
    find_oldest_edges();
    return replaced_.empty() ? graph_.plain_edges(begin_) : compact();
  }

 private:
  struct Replacement {
    std::vector<Endpoint> outputs;
    NodeId control = kNoNode;   // Takes over the control edges.
    NodeId stand_in = kNoNode;  // Takes over the name.
    NodeId time = kNoNode;      // The size of the graph when its consumers got new edges.
  };

  static bool wants_lowering(const Node& node) {
    return (node.is_if() || node.is_case() || node.is_while()) &&
           node.attrs.get_or("_lower_using_switch_merge", false);
  }
  static bool can_inline(const Function& function) {
    return !function.noinline && function.implements.empty();
  }

  Expansion& expansion_of(NodeId id) {
    const Source source = nodes_[id].source;
    return graph_.sites[source.site].expansions[source.node];
  }

  const Replacement* replacement_of(NodeId id) const {
    const auto found = replaced_.find(id);
    return found == replaced_.end() ? nullptr : &found->second;
  }

  void reconnect(Node& node) const {
    for (Endpoint& input : node.inputs) {
      while (const Replacement* next = replacement_of(input.node))
        input = next->outputs[input.port];
    }
    for (NodeId& input : node.control_inputs) {
      while (const Replacement* next = replacement_of(input)) input = next->control;
    }
  }

  FlatNode take(NodeId id) {
    reconnect(nodes_[id]);
    return nodes_[id];
  }

  std::string new_name(std::string_view owner, std::string_view role) {
    return fmt::format("{}/{}/_{}", owner, role, counter_++);
  }

  // Adds plumbing that asks for what `model` does, if there is one. Its outputs carry its first
  // input.
  NodeId add(std::string name, std::string_view op, std::vector<Endpoint> inputs, NodeId model,
             std::vector<NodeId> after = {}, Attrs attrs = {}) {
    FlatNode node = make_plumbing(graph_, std::move(name), op, std::move(inputs), std::move(attrs));
    node.control_inputs = std::move(after);
    if (model != kNoNode) {
      node.device = nodes_[model].device;
      node.asker = nodes_[model].asker;
    }
    nodes_.push_back(std::move(node));
    return graph_.size() - 1;
  }

  // The same, and it shares the device that `model` may have been assigned.
  NodeId add_like(NodeId model, std::string name, std::string_view op, std::vector<Endpoint> inputs,
                  std::vector<NodeId> after = {}) {
    const NodeId id = add(std::move(name), op, std::move(inputs), model, std::move(after));
    nodes_[id].assigned = nodes_[model].assigned;
    return id;
  }

  // Adds the call of one of `owner`'s bodies, which is inlined when its turn comes.
  NodeId add_call(NodeId owner, int body, std::string name, const FunctionRef& function,
                  std::vector<Endpoint> inputs, NodeId after) {
    FlatNode call{{.name = std::move(name),
                   .op = OpType("PartitionedCall"),
                   .inputs = std::move(inputs),
                   .control_inputs = {after},
                   .attrs = {{"f", function}},
                   .device = nodes_[owner].device},
                  nodes_[owner].source,
                  body,
                  nodes_[owner].asker};
    for (const NodeId result : function->results) {
      call.outputs.push_back(function->body.type(function->body[result].inputs[0]));
    }
    call.generated = true;
    nodes_.push_back(std::move(call));
    return graph_.size() - 1;
  }

  // Adds the node that keeps the old name, and retires the old node.
  void replace(NodeId id, std::vector<Endpoint> outputs, NodeId control, bool wait = true) {
    const bool fetchable = !in_function_ && !outputs.empty();
    const NodeId stand_in = add(nodes_[id].name, fetchable ? "IdentityN" : "NoOp",
                                fetchable ? outputs : std::vector<Endpoint>(), id,
                                wait || !fetchable ? std::vector{control} : std::vector<NodeId>());
    nodes_[stand_in].generated = nodes_[id].generated;
    if (!nodes_[id].generated) nodes_[stand_in].source = nodes_[id].source;
    replaced_[id] = {std::move(outputs), control, stand_in, stand_in};
  }

  // If and Case.
  void lower_branches(NodeId id) {
    const FlatNode node = take(id);
    const bool is_if = node.is_if();
    const std::vector<FunctionRef> branches = node.bodies();
    const auto count = static_cast<int>(branches.size());
    const auto port_of = [&](int branch) { return is_if ? 1 - branch : branch; };
    const auto add_switch = [&](std::string_view role, Endpoint data, NodeId model) {
      return add(new_name(node.name, role), is_if ? "Switch" : "_SwitchN", {data, node.inputs[0]},
                 model, {}, is_if ? Attrs() : Attrs{{"num_outs", std::int64_t{count}}});
    };
    const auto add_colocated = [&](std::string_view role, std::string_view op,
                                   std::vector<Endpoint> inputs, std::vector<NodeId> after = {}) {
      const NodeId added =
          add(new_name(node.name, role), op, std::move(inputs), id, std::move(after));
      if (is_if) nodes_[added].colocation = node.colocation;
      return added;
    };

    std::vector<std::string> names;
    names.reserve(count);
    for (int b = 0; b < count; ++b) {
      names.push_back(new_name(node.name, !is_if   ? fmt::format("branch{}", b)
                                          : b == 0 ? "then"
                                                   : "else"));
    }
    const NodeId selector = add_switch(is_if ? "switch_pred" : "branch_index", node.inputs[0], id);
    nodes_[selector].control_inputs = node.control_inputs;
    if (is_if) nodes_[selector].colocation = node.colocation;
    std::vector<Endpoint> pivots(count);
    for (int port = 0; port < count; ++port) {
      const std::string role = !is_if      ? fmt::format("pivot_{}", port)
                               : port == 0 ? "pivot_f"
                                           : "pivot_t";
      pivots[port_of(port)] = {add_colocated(role, "Identity", {{selector, port}}), 0};
    }
    std::vector<std::vector<Endpoint>> arguments(count);
    for (const Endpoint input : std::span(node.inputs).subspan(1)) {
      const std::string producer = nodes_[input.node].name;
      const NodeId gate = add_switch(producer, input, input.node);
      // TensorFlow means to colocate a Case's switches too, but leaves out the "loc:@".
      if (is_if) nodes_[gate].colocation = {producer};
      for (int b = 0; b < count; ++b) arguments[b].push_back({gate, port_of(b)});
    }
    std::vector<NodeId> calls;
    calls.reserve(count);
    for (int b = 0; b < count; ++b) {
      calls.push_back(add_call(id, b, names[b], branches[b], arguments[b], pivots[b].node));
    }
    std::vector<Endpoint> outputs;
    for (int port = 0; port < std::ssize(node.outputs); ++port) {
      std::vector<Endpoint> choices;
      choices.reserve(count);
      for (const NodeId call : calls) choices.push_back({call, port});
      const NodeId merge = add_colocated(is_if ? "output" : "merge", "Merge", choices);
      nodes_[merge].outputs[0] = node.outputs[port];
      expansion_of(id).merges.push_back(merge);
      outputs.push_back({merge, 0});
    }
    replace(id, outputs, add_colocated("branch_executed", "Merge", pivots, calls));
  }

  // Whether a loop only passes a variable through, which then needs no Merge. TensorFlow asks
  // whether the body returns the argument itself, at any position.
  static bool is_invariant_resource(const Function& body, size_t index) {
    const Endpoint argument{body.arguments[index], 0};
    return body.body.type(argument).dtype == DType::resource &&
           std::any_of(body.results.begin(), body.results.end(),
                       [&](NodeId result) { return body.body[result].inputs[0] == argument; });
  }

  void lower_loop(NodeId id) {
    const FlatNode node = take(id);
    const auto& body = node.attrs.get<FunctionRef>("body");
    const auto name = [&](std::string_view role) { return new_name(node.name, role); };
    const std::string cond_name = name("cond");
    const std::string body_name = name("body");

    // Each stage below puts its own node in the way of every variable that changes.
    std::vector<Endpoint> values;
    std::vector<int> carried;
    for (const Endpoint input : node.inputs) {
      if (!is_invariant_resource(*body, values.size())) {
        carried.push_back(static_cast<int>(values.size()));
      }
      values.push_back({add_like(input.node, name("enter"), "Enter", {input}), 0});
    }
    if (carried.empty()) reject("loop '{}' has no variable that could change", node.name);
    if (!node.control_inputs.empty()) {
      const NodeId gate = add(name("LoopControlInputs"), "NoOp", {}, id, node.control_inputs);
      for (const Endpoint enter : values) nodes_[enter.node].control_inputs = {gate};
    }
    std::vector<NodeId> merges(values.size(), kNoNode);
    for (const int i : carried) {
      merges[i] = add_like(values[i].node, name("merge"), "Merge", {values[i], values[i]});
      nodes_[merges[i]].outputs[0] = node.outputs[i];
      values[i] = {merges[i], 0};
    }
    const NodeId cond_call =
        add_call(id, 0, cond_name, node.attrs.get<FunctionRef>("cond"), values, merges[carried[0]]);
    const NodeId go_on = add(name("LoopCond"), "LoopCond", {{cond_call, 0}}, id);
    for (const int i : carried) {
      const std::string role = nodes_[node.inputs[i].node].name + "_switch";
      values[i] = {add_like(merges[i], name(role), "Switch", {values[i], {go_on, 0}}), 1};
    }
    const NodeId body_call = add_call(id, 1, body_name, body, values, kNoNode);
    const NodeId pivot = add(name("loop_body_control"), "Identity", {values[carried[0]]}, id);
    nodes_[body_call].control_inputs = {pivot};

    std::vector<Endpoint> outputs = node.inputs;
    std::vector<NodeId> exits;
    for (const int i : carried) {
      exits.push_back(add_like(merges[i], name("exit"), "Exit", {{values[i].node, 0}}));
      outputs[i] = {exits.back(), 0};
    }
    replace(id, outputs, add(name("LoopExecuted"), "NoOp", {}, id, exits), false);
    for (const int i : carried) {
      const NodeId next = add_like(merges[i], name("next_iteration"), "NextIteration",
                                   {{body_call, i}}, {body_call});
      nodes_[merges[i]].inputs[1] = {next, 0};
    }
    replaced_[id].time = graph_.size();
    expansion_of(id).merges = merges;
  }

  // A body's request, with the fields that it leaves open taken from the caller's.
  static Symbol inherit(Symbol request, Symbol caller) {
    if (request.empty()) return caller;
    const std::optional<DeviceName> own = DeviceName::parse(request.view());
    const std::optional<DeviceName> outer = DeviceName::parse(caller.view());
    return own && outer ? Symbol(to_string(outer->overlaid(*own))) : request;
  }

  // The Identity through which a value enters or leaves an inlined body.
  NodeId add_boundary(std::string name, Endpoint value, NodeId model, bool colocated,
                      std::vector<NodeId> after) {
    const NodeId id = add(std::move(name), "Identity", {value}, model, std::move(after));
    if (!colocated) return id;
    nodes_[id].colocation = {nodes_[value.node].name};
    if (model != kNoNode && !nodes_[model].assigned.empty())
      nodes_[id].device = nodes_[model].assigned;
    return id;
  }

  // A call by a function's name is for one device: all of the body asks for the caller's.
  static bool spans_devices(const Node& call) {
    return !call.direct_call || call.attrs.get_or("_lower_as_multi_device_function", false);
  }

  void inline_call(NodeId id) {
    const FlatNode call = take(id);
    const auto& function = call.attrs.get<FunctionRef>("f");
    const bool spans = spans_devices(call);
    const auto name = [&](std::string_view role) { return new_name("Func/" + call.name, role); };
    std::vector<NodeId> gate;
    // A node with no inputs waits for a hidden source, unless it was inlined itself.
    if (!call.control_inputs.empty() || (call.inputs.empty() && !call.inlined)) {
      gate = {add(name("input_control_node"), "NoOp", {}, id, call.control_inputs)};
    }
    std::vector<NodeId> inputs;
    for (const Endpoint input : call.inputs) {
      inputs.push_back(add_boundary(name("input"), input, spans ? input.node : id, spans, gate));
    }

    const std::vector<NodeId> flat =
        graph_.sites[graph_.add_body(call.source, call.body, function)].nodes;
    for (size_t i = 0; i < inputs.size(); ++i) {
      replaced_[flat[function->arguments[i]]] = {
          {{inputs[i], 0}}, inputs[i], inputs[i], graph_.size()};
    }
    for (const NodeId member : flat) adopt(nodes_[member], call, function->body, flat, gate);

    std::vector<Endpoint> outputs;
    std::vector<NodeId> effects;
    for (const NodeId result : function->results) {
      const FlatNode retval = take(flat[result]);
      const NodeId output = add_boundary(name("output"), retval.inputs[0], spans ? kNoNode : id,
                                         spans, retval.control_inputs);
      replaced_[flat[result]] = {{}, output, output};
      outputs.push_back({output, 0});
      if (!spans) effects.push_back(output);
    }
    if (spans) {
      for (const NodeId effect : function->control_results) effects.push_back(flat[effect]);
    }
    replace(id, outputs,
            add(name("output_control_node"), "NoOp", {}, id, effects.empty() ? gate : effects));
  }

  // Gives a body's node its name, request and control edges under `call`.
  void adopt(FlatNode& node, const FlatNode& call, const Graph& body,
             const std::vector<NodeId>& flat, const std::vector<NodeId>& gate) const {
    node.name = fmt::format("{}/{}", call.name, node.name);
    if (!spans_devices(call)) node.device = {};
    if (node.device.empty()) node.asker = call.asker;
    node.device = inherit(node.device, call.device);
    node.inlined = true;
    for (std::string& label : node.colocation) {
      const NodeId target = body.find(label);
      if (target == kNoNode) continue;
      const Replacement* argument = replacement_of(flat[target]);
      label = argument != nullptr ? nodes_[argument->stand_in].name
                                  : fmt::format("{}/{}", call.name, label);
    }
    if (node.control_inputs.empty() &&
        (node.inputs.empty() || node.is_call() || node.direct_call)) {
      node.control_inputs = gate;
    }
  }

  using Age = std::tuple<int, NodeId, int>;  // When; which producer went; when before that.

  // TensorFlow numbers an edge when it makes it, and makes a new one whenever a producer changes.
  Age age_of(Endpoint input, NodeId consumer) const {
    Age age{2 * std::max(consumer, input.node) + 1, 0, 0};
    while (const Replacement* next = replacement_of(input.node)) {
      if (2 * next->time > std::get<0>(age)) age = {2 * next->time, input.node, std::get<0>(age)};
      input = input.port == Endpoint::kControl ? Endpoint{next->control, input.port}
                                               : next->outputs[input.port];
    }
    return age;
  }

  // Of edges made together, the data comes first, and the control edges follow by name.
  void find_oldest_edges() {
    for (NodeId id = begin_; id < graph_.size(); ++id) {
      FlatNode& node = nodes_[id];
      std::vector<NodeId>& controls = node.control_inputs;
      if (controls.empty() || node.inputs.empty() || !node.op.is(Trait::metadata)) continue;
      const auto key = [&](NodeId input) {
        return std::pair(age_of({input, Endpoint::kControl}, id),
                         std::string_view(nodes_[input].name));
      };
      std::sort(controls.begin(), controls.end(),
                [&](NodeId a, NodeId b) { return key(a) < key(b); });
      node.control_first = key(controls[0]).first < age_of(node.inputs[0], id);
    }
  }

  EdgeOrder edges_by_age() const {
    std::vector<std::pair<Age, Endpoint>> edges;
    for (NodeId id = begin_; id < graph_.size(); ++id) {
      if (replacement_of(id) != nullptr) continue;
      for (int port = 0; port < std::ssize(nodes_[id].inputs); ++port)
        edges.push_back({age_of(nodes_[id].inputs[port], id), {id, port}});
    }
    std::sort(edges.begin(), edges.end());
    EdgeOrder order;
    for (const auto& [age, edge] : edges) order.push_back(edge);
    return order;
  }

  // Drops the replaced nodes, and renumbers the rest.
  EdgeOrder compact() {
    EdgeOrder edges = edges_by_age();
    std::vector<NodeId> new_ids(nodes_.size() - begin_);
    NodeId next = begin_;
    for (NodeId id = begin_; id < graph_.size(); ++id) {
      if (replacement_of(id) != nullptr) continue;
      reconnect(nodes_[id]);
      if (next != id) nodes_[next] = std::move(nodes_[id]);
      new_ids[id - begin_] = next++;
    }
    nodes_.resize(next);
    const auto renumber = [&](NodeId& id) {
      if (id == kNoNode) return;
      const Replacement* replacement = replacement_of(id);
      id = new_ids[(replacement != nullptr ? replacement->stand_in : id) - begin_];
    };
    for (FlatNode& node : std::span(nodes_).subspan(begin_)) {
      for (Endpoint& input : node.inputs) renumber(input.node);
      for (NodeId& input : node.control_inputs) renumber(input);
    }
    for (Site& site : std::span(graph_.sites).subspan(first_site_)) {
      for (NodeId& id : site.nodes) renumber(id);
      for (auto& [owner, expansion] : site.expansions) {
        for (NodeId& id : expansion.merges) renumber(id);
      }
    }
    for (Endpoint& edge : edges) renumber(edge.node);
    return edges;
  }

  FlatGraph& graph_;
  std::vector<FlatNode>& nodes_;
  SiteId first_site_;
  NodeId begin_;
  bool in_function_;
  int counter_ = 0;
  std::unordered_map<NodeId, Replacement> replaced_;
};

}  // namespace

EdgeOrder FlatGraph::lower(SiteId site) { return Lowering(*this, site).run(); }

}  // namespace placelab
