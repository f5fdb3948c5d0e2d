#include "core/passes/passes.h"

namespace placelab::serving {
namespace {

// Copies one body. Recursion follows the nesting of calls, which the importer has limited.
class Inliner {
 public:
  Inliner(Graph& out, const Graph& body, std::string prefix, Symbol device)
      : out_(out), body_(body), prefix_(std::move(prefix)), device_(device), firsts_(body.size()) {}

  Endpoint operator[](Endpoint old) const {
    if (const auto fed = fed_.find(old); fed != fed_.end()) return fed->second;
    const Endpoint first = firsts_[old.node];
    return {first.node, old.port < 0 ? old.port : first.port + old.port};
  }

  // The next copy() makes anew all that follows from these tensors, and shares the rest.
  void feed(const std::vector<Endpoint>& tensors) {
    std::vector<bool> follows(firsts_.size());
    for (const Endpoint tensor : tensors) {
      const TensorType& type = body_.type(tensor);
      fed_[tensor] = {add_uniquely(out_, {.name = body_[tensor.node].name,
                                          .op = OpType("Placeholder"),
                                          .attrs = {{"dtype", type.dtype}},
                                          .outputs = {type}}),
                      0};
      // As in TensorFlow, a node whose one output is fed does not run.
      if (body_[tensor.node].outputs.size() != 1) continue;
      firsts_[tensor.node] = fed_[tensor];
      follows[tensor.node] = true;
    }
    for (NodeId id = 0; id < body_.size(); ++id) {
      const auto is_new = [&](Endpoint input) {
        return follows[input.node] || fed_.contains(input);
      };
      if (follows[id] ||
          (std::ranges::none_of(body_[id].inputs, is_new) &&
           std::ranges::none_of(body_[id].control_inputs, [&](NodeId on) { return follows[on]; })))
        continue;
      follows[id] = true;
      firsts_[id] = {};
    }
  }

  void copy() {
    for (NodeId id = 0; id < body_.size(); ++id) {
      if (firsts_[id].node != kNoNode) continue;
      Node node = body_[id];
      node.name = prefix_ + node.name;
      node.colocation.clear();
      if (node.device.empty()) node.device = device_;
      // A TensorFlow 1 loop loses its way back, and will be refused for its ops.
      std::erase_if(node.inputs, [&](Endpoint input) { return input.node >= id; });
      std::erase_if(node.control_inputs, [&](NodeId input) { return input >= id; });
      for (Endpoint& input : node.inputs) input = (*this)[input];
      for (NodeId& input : node.control_inputs) input = firsts_[input].node;
      if (node.is_call() || node.direct_call) expand(node);
      firsts_[id] = {add_uniquely(out_, std::move(node)), 0};
    }
  }

 private:
  // The call becomes an IdentityN of its results, which waits for its body's effects.
  void expand(Node& call) {
    const FunctionRef function = call.bodies()[0];
    Inliner inner(out_, function->body, call.name + "/", call.device);
    for (size_t i = 0; i < call.inputs.size(); ++i)
      inner.firsts_[function->arguments[i]] = call.inputs[i];
    inner.copy();
    call = {.name = call.name,
            .op = OpType("IdentityN"),
            .control_inputs = call.control_inputs,
            .outputs = call.outputs};
    for (const NodeId result : function->results)
      call.inputs.push_back(inner[function->body[result].inputs[0]]);
    for (const NodeId effect : function->control_results)
      call.control_inputs.push_back(inner.firsts_[effect].node);
  }

  Graph& out_;
  const Graph& body_;
  std::string prefix_;
  Symbol device_;
  std::vector<Endpoint> firsts_;  // By node: its first output in `out_`.
  std::map<Endpoint, Endpoint> fed_;
};

}  // namespace

Program inline_calls(const Graph& graph, const std::vector<Request>& requests) {
  Program made;
  Inliner shared(made.graph, graph, "", {});
  shared.copy();
  for (const Request& request : requests) {
    std::vector<Endpoint> inner = request.fed;
    std::erase_if(inner, [&](Endpoint fed) { return graph[fed.node].op.is(Trait::placeholder); });
    Inliner own = shared;
    own.feed(inner);
    own.copy();
    for (const Endpoint root : request.roots) made.roots.push_back(own[root]);
  }
  return made;
}

}  // namespace placelab::serving
