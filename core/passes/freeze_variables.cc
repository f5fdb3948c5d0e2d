#include "core/passes/passes.h"

namespace placelab::serving {
namespace {

Endpoint origin_of(const Graph& graph, Endpoint tensor) {
  while (graph[tensor.node].op.is(Trait::passes_on, Trait::forwards_each))
    tensor = graph[tensor.node].inputs.at(tensor.port);
  return tensor;
}

// Empty if that input has no string for the port.
std::string string_for(const Graph& graph, Endpoint port, size_t input) {
  const Node& node = graph[port.node];
  const auto* strings =
      input < node.inputs.size()
          ? graph[node.inputs[input].node].attrs.find<std::vector<std::string>>("strings")
          : nullptr;
  return strings != nullptr && port.port < std::ssize(*strings) ? (*strings)[port.port] : "";
}

TensorType declared_type(const Node& variable) {
  return {variable.attrs.get_or("dtype", DType::invalid),
          variable.attrs.get_or("shape", Shape::unknown())};
}

}  // namespace

// An op that restores takes a path, the keys, and the slices that they are of.
std::map<std::string, SavedAt> checkpoint_keys(const Graph& graph, Endpoint restore) {
  const std::vector<bool> needed = needed_by(graph, {restore});
  std::map<std::string, SavedAt> keys;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!needed[id] || !graph[id].op.is(Trait::assigns) || graph[id].inputs.size() != 2) continue;
    const Endpoint value = origin_of(graph, graph[id].inputs[1]);
    if (const std::string key = string_for(graph, value, 1); !key.empty())
      keys[graph[origin_of(graph, graph[id].inputs[0]).node].name] = {key,
                                                                      string_for(graph, value, 2)};
  }
  return keys;
}

Program freeze_variables(const Program& program, const std::map<std::string, Tensor>& values) {
  const Graph& graph = program.graph;
  const auto readers = readers_of(program);
  const auto is_only_read = [&](NodeId variable) {
    return std::all_of(readers[variable].begin(), readers[variable].end(), [&](NodeId reader) {
      return graph[variable].op.is(Trait::reference_variable)
                 ? reader == kNoNode || !graph[reader].op.is(Trait::writes_variable)
                 : reader != kNoNode && graph[reader].op.is(Trait::reads_variable);
    });
  };
  std::vector<Endpoint> initializers;
  Program made =
      Rewrite::apply(program, [&](Rewrite& rewrite, Node node, NodeId id) -> Rewrite::Ports {
        if (node.op.is(Trait::reads_variable) &&
            constant_at(rewrite.graph(), node.inputs.at(0)) != nullptr)
          return {node.inputs[0]};
        const auto value = node.is_variable() ? values.find(node.name) : values.end();
        if (value == values.end()) return rewrite.add(std::move(node));
        const TensorType type = declared_type(node);
        if (value->second.dtype() != type.dtype ||
            !type.shape.compatible_with(value->second.shape()))
          reject("the variable '{}' is {}, but the checkpoint has {}", node.name, type,
                 value->second.type());
        if (is_only_read(id)) return {rewrite.add_constant(node, value->second)};
        Rewrite::Ports handle = rewrite.add(node);
        if (node.op.is(Trait::variable_handle)) {
          rewrite.add({.name = node.name + "/restore",
                       .op = OpType("AssignVariableOp"),
                       .inputs = {handle[0], rewrite.add_constant(node, value->second)},
                       .attrs = {{"dtype", type.dtype}},
                       .stateful = true});
          initializers.push_back({rewrite.graph().size() - 1, Endpoint::kControl});
        }
        return handle;
      });
  made.roots.insert(made.roots.end(), initializers.begin(), initializers.end());
  return made;
}

}  // namespace placelab::serving
