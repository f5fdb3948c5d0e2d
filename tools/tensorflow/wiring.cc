#include "tools/tensorflow/wiring.h"

#include <charconv>
#include <numeric>
#include <queue>

#include "core/graph/flat_graph.h"
#include "tools/tensorflow/size_limit.h"

namespace placelab {
namespace {

// Empty unless all of the text is a number.
std::optional<std::int64_t> to_index(std::string_view text) {
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional<std::int64_t>(number)
                                                   : std::nullopt;
}

}  // namespace

Wiring::Wiring(bool in_function, size_t size, std::int64_t& total)
    : in_function_(in_function), total_(total) {
  nodes_.reserve(size);
  ports_.reserve(size);
}

NodeId Wiring::add(Node node, const Ports& ports) {
  check_flat_size(total_ += node_weight(ports.inputs.size(), node.outputs.size()));
  node.inputs.reserve(ports.inputs.size());
  ports_.push_back(&ports);
  return nodes_.add(std::move(node));
}

NodeId Wiring::find(std::string_view name) const { return nodes_.find(name); }

void Wiring::name_list(std::string name, std::vector<Endpoint> arguments) {
  lists_[std::move(name)] = std::move(arguments);
}

NodeId Wiring::producer_named(std::string_view name, std::string_view user) const {
  const NodeId id = find(name);
  if (id == kNoNode) reject("node '{}' has the input '{}', and there is no such node", user, name);
  return id;
}

// An unknown op has whichever outputs are read.
Endpoint Wiring::port_of(NodeId producer, std::int64_t port, std::string_view name,
                         std::string_view user) {
  std::vector<TensorType>& outputs = nodes_.edit(producer).outputs;
  if (port >= std::ssize(outputs)) {
    if (ports_[producer]->signature != nullptr || port >= Signature::kMaxPorts) {
      reject("node '{}' has the input '{}', but that node has {} outputs", user, name,
             outputs.size());
    }
    check_flat_size(total_ += port - std::ssize(outputs));
    outputs.resize(port + 1);
  }
  return {producer, static_cast<int>(port)};
}

std::vector<Endpoint> Wiring::resolve(std::string_view name, std::string_view user) {
  if (const auto list = lists_.find(name); list != lists_.end()) {
    check_flat_size(total_ += node_weight(list->second.size(), 0) - 1);
    return list->second;
  }
  const size_t colon = name.find(':');
  const NodeId id = producer_named(name.substr(0, colon), user);
  if (colon == std::string_view::npos) return {port_of(id, 0, name, user)};
  const Node& node = nodes_[id];
  if (ports_[id]->signature == nullptr) {
    return lists_[std::string(name)] = {port_of(id, std::ssize(node.outputs), name, user)};
  }
  const std::string_view rest = name.substr(colon + 1);
  const std::string_view output = rest.substr(0, rest.find(':'));
  const std::optional<std::int64_t> index =
      to_index(rest.substr(std::min(rest.size(), output.size() + 1)));
  int first = 0;
  for (const Arg& arg : ports_[id]->signature->outputs) {
    const int count = arg.ports(node.attrs);
    if (arg.name == output && index && *index < count)
      return {{id, first + static_cast<int>(*index)}};
    if (arg.name == rest) {
      check_flat_size(total_ += node_weight(count, 0) - 1);
      std::vector<Endpoint> all;
      for (int i = 0; i < count; ++i) all.push_back({id, first + i});
      return all;
    }
    first += count;
  }
  reject("node '{}' has the input '{}', and {} has no such output", user, name, node.op);
}

void Wiring::connect(NodeId id, Endpoint input) { nodes_.edit(id).inputs.push_back(input); }

void Wiring::disconnect(NodeId id) {
  nodes_.edit(id).inputs.clear();
  nodes_.edit(id).control_inputs.clear();
}

void Wiring::connect(NodeId id, std::string_view input) {
  if (!connect_if_known(id, input))
    reject("node '{}' has the input '{}', and there is no such node", nodes_[id].name, input);
}

bool Wiring::connect_if_known(NodeId id, std::string_view input) {
  Node& node = nodes_.edit(id);
  if (input.starts_with('^'))
    return node.control_inputs.emplace_back(find(input.substr(1))) != kNoNode;
  if (!node.control_inputs.empty())
    reject("node '{}' has the input '{}' after a control input", node.name, input);
  if (in_function_) {
    for (const Endpoint tensor : resolve(input, node.name)) connect(id, tensor);
    return true;
  }
  const size_t colon = input.rfind(':');
  const std::optional<std::int64_t> port =
      colon == std::string_view::npos ? std::nullopt : to_index(input.substr(colon + 1));
  const NodeId producer = find(port ? input.substr(0, colon) : input);
  if (producer != kNoNode) connect(id, port_of(producer, port.value_or(0), input, node.name));
  return producer != kNoNode;
}

void Wiring::check_inputs(NodeId id) {
  const Node& node = nodes_[id];
  const auto& [signature, wanted] = *ports_[id];
  if (signature == nullptr) return;
  if (node.inputs.size() != wanted.size()) {
    reject("node '{}' has {} inputs, and {} takes {}", node.name, node.inputs.size(), node.op,
           wanted.size());
  }
  const bool takes_refs = std::any_of(signature->inputs.begin(), signature->inputs.end(),
                                      [](const Arg& arg) { return arg.ref; });
  for (int port = 0; port < std::ssize(wanted); ++port) {
    const Endpoint input = node.inputs[port];
    Node& producer = nodes_.edit(input.node);
    const Signature* made = ports_[input.node]->signature;
    DType& found = producer.outputs[input.port].dtype;
    if (made == nullptr && found == DType::invalid) found = wanted[port];
    if (found != wanted[port]) {
      reject("input {} of node '{}' must be {}, but '{}' gives {}", port, node.name, wanted[port],
             producer.name, found);
    }
    if (takes_refs && made != nullptr && arg_at(signature->inputs, node.attrs, port)->ref &&
        !arg_at(made->outputs, producer.attrs, input.port)->ref) {
      reject("input {} of node '{}' must be a variable, and '{}' is not one", port, node.name,
             producer.name);
    }
  }
}

// Each time, the first node in the file that is ready. A loop's Merge needs only one of its inputs.
std::vector<NodeId> Wiring::sorted() const {
  std::vector<std::vector<NodeId>> consumers(nodes_.size());
  std::vector<std::ptrdiff_t> waiting(nodes_.size());
  std::priority_queue<NodeId, std::vector<NodeId>, std::greater<>> ready;
  for (NodeId id = 0; id < nodes_.size(); ++id) {
    const Node& node = nodes_[id];
    bool loops = false;
    for (const Endpoint input : node.inputs) {
      consumers[input.node].push_back(id);
      loops =
          loops || (node.op.is(Trait::merge) && nodes_[input.node].op.is(Trait::next_iteration));
    }
    for (const NodeId input : node.control_inputs) consumers[input].push_back(id);
    waiting[id] = std::ssize(node.control_inputs) + (loops ? 1 : std::ssize(node.inputs));
    if (waiting[id] == 0) ready.push(id);
  }
  std::vector<NodeId> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const NodeId consumer : consumers[order.back()]) {
      if (--waiting[consumer] == 0) ready.push(consumer);
    }
  }
  if (std::ssize(order) < nodes_.size()) reject_cycle(order);
  return order;
}

// Going backwards through nodes that are stuck must lead into a cycle.
void Wiring::reject_cycle(const std::vector<NodeId>& order) const {
  std::vector<bool> stuck(nodes_.size(), true);
  for (const NodeId id : order) stuck[id] = false;
  std::vector<bool> seen(nodes_.size());
  auto id = static_cast<NodeId>(std::find(stuck.begin(), stuck.end(), true) - stuck.begin());
  const auto previous = [&](NodeId from) {
    for (const Endpoint input : nodes_[from].inputs) {
      if (stuck[input.node]) return input.node;
    }
    const std::vector<NodeId>& controls = nodes_[from].control_inputs;
    return *std::find_if(controls.begin(), controls.end(),
                         [&](NodeId input) { return stuck[input]; });
  };
  for (; !seen[id]; id = previous(id)) seen[id] = true;
  reject(
      "node '{}' is in a cycle, through its input '{}'. Only a NextIteration may lead back, and "
      "only to a Merge",
      nodes_[id].name, nodes_[previous(id)].name);
}

Graph Wiring::finish(std::vector<NodeId>& ids) {
  bool in_order = true;
  for (NodeId id = 0; id < nodes_.size(); ++id) {
    check_inputs(id);
    std::vector<NodeId>& controls = nodes_.edit(id).control_inputs;
    std::sort(controls.begin(), controls.end());
    controls.erase(std::unique(controls.begin(), controls.end()), controls.end());
    for (const Endpoint input : nodes_[id].inputs) in_order = in_order && input.node < id;
    for (const NodeId input : nodes_[id].control_inputs) in_order = in_order && input < id;
  }
  ids.resize(nodes_.size());
  std::iota(ids.begin(), ids.end(), 0);
  if (in_order) return std::move(nodes_);

  const std::vector<NodeId> order = sorted();
  for (NodeId id = 0; id < nodes_.size(); ++id) ids[order[id]] = id;
  Graph graph;
  graph.reserve(order.size());
  for (const NodeId position : order) {
    Node node = std::move(nodes_.edit(position));
    for (Endpoint& input : node.inputs) input.node = ids[input.node];
    for (NodeId& input : node.control_inputs) input = ids[input];
    graph.add(std::move(node));
  }
  return graph;
}

}  // namespace placelab
