#include "core/graph/builder.h"

#include <charconv>

#include "core/graph/make_node.h"

namespace placelab {
namespace {

Output first_output(const std::shared_ptr<Graph>& graph, NodeId id) {
  return {graph, {id, (*graph)[id].outputs.empty() ? Endpoint::kControl : 0}};
}

// As in TensorFlow, a node joins the groups of its targets, and takes the innermost's request.
void colocate(Node& node, const Graph& graph, const std::vector<NodeId>& targets) {
  for (const NodeId id : targets) {
    const Node& target = graph[id];
    if (target.colocation.empty()) node.colocation.push_back(target.name);
    node.colocation.insert(node.colocation.end(), target.colocation.begin(),
                           target.colocation.end());
    if (!target.device.empty()) node.device = target.device;
  }
  std::sort(node.colocation.begin(), node.colocation.end());
  node.colocation.erase(std::unique(node.colocation.begin(), node.colocation.end()),
                        node.colocation.end());
}

}  // namespace

const Node& Output::node() const {
  if (!graph_) reject("this Output is empty: no op made it");
  return (*graph_)[endpoint_.node];
}

TensorType Output::type() const {
  const Node& source = node();
  return endpoint_.port == Endpoint::kControl ? TensorType() : source.outputs[endpoint_.port];
}

GraphBuilder::GraphBuilder() : shared_(std::make_shared<SharedGraph>()) {
  frames_.push_back({.graph = {shared_, &shared_->graph}});
}

Scope GraphBuilder::enter(Scopes scopes) {
  return Scope([this, depth = frames_.size() - 1,
                outer = std::exchange(frames_.back().scopes, std::move(scopes))] {
    frames_[depth].scopes = outer;
  });
}

Scope GraphBuilder::device(std::optional<std::string_view> name) {
  Scopes scopes = frames_.back().scopes;
  scopes.device = name ? scopes.device.overlaid(DeviceName::parse_scope(*name)) : DeviceName();
  return enter(std::move(scopes));
}

Scope GraphBuilder::colocate_with(const Output& other) {
  Scopes scopes = frames_.back().scopes;
  scopes.device = {};
  scopes.colocated.push_back(capture(other, frames_.size() - 1).node);
  return enter(std::move(scopes));
}

Scope GraphBuilder::after(const Outputs& others) {
  Scopes scopes = frames_.back().scopes;
  for (const Output& other : others) {
    const NodeId id = node_here(other, "be waited for");
    if (std::count(scopes.after.begin(), scopes.after.end(), id) == 0) scopes.after.push_back(id);
  }
  return enter(std::move(scopes));
}

Output GraphBuilder::constant(const Tensor& value, Name name) {
  if (!value.has_value()) reject("a constant needs a tensor with a value");
  return one("Const", {}, {{"dtype", value.dtype()}, {"value", value.to_host()}}, name);
}

Output GraphBuilder::placeholder(DType dtype, const Shape& shape, Name name) {
  if (frames_.size() > 1) reject("a placeholder inside a body could not be fed. Make it outside.");
  return one("Placeholder", {}, {{"dtype", dtype}, {"shape", shape}}, name);
}

Output GraphBuilder::group(const Outputs& others, Name name) {
  const Scope scope = after(others);
  return apply("NoOp", {}, name);
}

Variable GraphBuilder::variable(const Output& initial, Name name) {
  if (frames_.size() > 1) reject("a variable cannot be made inside a body. Make it outside.");
  Variable variable = new_variable(initial.type(), name);
  initializers_.push_back(assign(variable, initial, variable.handle.name() + "/Assign"));
  return variable;
}

Output GraphBuilder::find(std::string_view name) const {
  const std::shared_ptr<Graph>& graph = frames_.front().graph;
  const std::string_view node = name.substr(0, name.find(':'));
  const NodeId id = graph->find(node);
  if (id == kNoNode) throw Error(ErrorCode::not_found, "the graph has no node named '{}'", node);
  if (node == name) return first_output(graph, id);
  size_t port = 0;
  const char* end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + node.size() + 1, end, port);
  if (parsed.ec != std::errc() || parsed.ptr != end || port >= (*graph)[id].outputs.size()) {
    throw Error(ErrorCode::not_found, "there is no tensor '{}': node '{}' has {} outputs", name,
                node, (*graph)[id].outputs.size());
  }
  return {graph, {id, static_cast<int>(port)}};
}

Outputs GraphBuilder::nodes() const {
  const std::shared_ptr<Graph>& graph = frames_.front().graph;
  Outputs all;
  for (NodeId id = 0; id < graph->size(); ++id) all.push_back(first_output(graph, id));
  return all;
}

void GraphBuilder::set_device(const Output& node, std::string_view device) {
  const NodeId id = node_here(node, "be moved");
  if (frames_.size() == 1 && id < shared_->placed) {
    throw Error(ErrorCode::failed_precondition,
                "node '{}' has been placed by a session and cannot move to {}. Add a new node "
                "there instead.",
                node.name(), device);
  }
  frames_.back().graph->edit(id).device = Symbol(to_string(DeviceName::parse_scope(device)));
}

Outputs GraphBuilder::emit(std::string_view op, const Outputs& inputs, Attrs attrs, Name name,
                           const std::vector<TensorType>& declared) {
  Operands operands;
  std::vector<Endpoint> edges;
  for (const Output& input : inputs) {
    if (input.type().dtype == DType::invalid) {
      reject("node '{}' has no output to give to {}. To wait for it, use after().", input.name(),
             op);
    }
    edges.push_back(capture(input, frames_.size() - 1));
    const Node& source = (*input.graph())[input.endpoint().node];
    operands.add(input.type(),
                 source.op.is(Trait::constant) ? source.attrs.get<Tensor>("value") : Tensor());
  }
  Frame& frame = frames_.back();
  Node node =
      make_node(unique_name(frame, name.empty() ? op : name), op, operands, std::move(attrs));
  if (!declared.empty()) node.outputs = declared;
  node.inputs = std::move(edges);
  node.control_inputs = frame.scopes.after;
  node.device = Symbol(to_string(frame.scopes.device));
  colocate(node, *frame.graph, frame.scopes.colocated);

  const bool stateful = node.stateful;
  const auto ports = static_cast<int>(node.outputs.size());
  const NodeId id = frame.graph->add(std::move(node));
  // As in a tf.function, an op with a side effect runs whether or not a result needs it.
  if (frame.function && stateful) frame.function->control_results.push_back(id);
  Outputs outputs = {first_output(frame.graph, id)};
  for (int port = 1; port < ports; ++port) outputs.emplace_back(frame.graph, Endpoint{id, port});
  return outputs;
}

std::string GraphBuilder::unique_name(Frame& frame, std::string_view wanted) {
  if (wanted.find(':') != std::string_view::npos) {
    reject("'{}' cannot name a node: a colon separates a node from its port", wanted);
  }
  std::string name(wanted);
  while (frame.graph->find(name) != kNoNode) {
    name = fmt::format("{}_{}", wanted, ++frame.suffixes[std::string(wanted)]);
  }
  return name;
}

NodeId GraphBuilder::node_here(const Output& output, std::string_view use) const {
  if (output.graph() != frames_.back().graph.get()) {
    reject("node '{}' cannot {} here: it belongs to another graph or body", output.name(), use);
  }
  return output.endpoint().node;
}

// The endpoint that gives `value` in frame `depth`, passing it in as an argument if need be.
Endpoint GraphBuilder::capture(const Output& value, size_t depth) {
  Frame& frame = frames_[depth];
  if (value.graph() == frame.graph.get()) return value.endpoint();
  if (depth == 0 || value.endpoint().port == Endpoint::kControl) {
    reject("node '{}' cannot be used here: it belongs to another graph or body", value.name());
  }
  const Endpoint outer = capture(value, depth - 1);
  std::vector<Endpoint>& captures = *frame.captures;
  const size_t index = std::find(captures.begin(), captures.end(), outer) - captures.begin();
  if (index == captures.size()) captures.push_back(outer);
  add_captures(frame, *frames_[depth - 1].graph);
  return {frame.function->arguments[frame.parameters + index], 0};
}

}  // namespace placelab
