#include "core/passes/folded.h"
#include "core/passes/passes.h"

namespace placelab::serving {
namespace {

using Doubles = std::vector<double>;
using Readers = std::vector<std::vector<NodeId>>;

bool has_channels_last(const Node& node) {
  return !node.attrs.get_or<std::string>("data_format", "").starts_with("NC");
}

// 0 unless the node is a float32 product with constant weights, and with its features last.
std::int64_t features_of(const Graph& graph, const Node& node) {
  const Tensor* weights =
      node.op.is(Trait::weighted) ? constant_at(graph, node.inputs.at(1)) : nullptr;
  if (weights == nullptr || weights->dtype() != DType::float32 || !has_channels_last(node))
    return 0;
  const Shape& shape = weights->shape();
  if (node.op.is(Trait::slides))
    return shape.rank() != 4
               ? 0
               : shape[3] * (node.op.is_named("DepthwiseConv2dNative") ? shape[2] : 1);
  for (const auto* flag : {"transpose_a", "transpose_b", "adj_x", "adj_y"}) {
    if (node.attrs.get_or(flag, false)) return 0;
  }
  return shape.rank() == 2 ? shape[1] : 0;
}

// A product, and the ops after it that it can take over.
class Chain {
 public:
  Chain(const Graph& graph, const Readers& readers, NodeId first, std::int64_t features)
      : members{first},
        node(graph[first]),
        graph_(graph),
        readers_(readers),
        scale_(features, 1),
        bias_(features) {}

  // A node that is `taken` is in another chain.
  void grow(const std::vector<bool>& taken) {
    take_padding();
    while (!folded_.activates() && !take_swish()) {
      const std::vector<NodeId>& next = readers_[members.back()];
      if (next.size() != 1 || !is_near(next[0]) || taken[next[0]] || !take(next[0])) break;
      members.push_back(next[0]);
    }
    const auto floats = [](const Doubles& values, double neutral) {
      return std::ranges::count(values, neutral) == std::ssize(values)
                 ? Tensor()
                 : Tensor::of(std::vector<float>(values.begin(), values.end()));
    };
    folded_.scale = floats(scale_, 1);
    folded_.bias = floats(bias_, 0);
    for (const NodeId id : members) folded_.nodes.push_back(graph_[id].name);
    folded_.nodes.insert(folded_.nodes.end(), padding_.begin(), padding_.end());
    folded_.store(node);
    node.outputs[0] = graph_[members.back()].outputs[0];
  }

  std::vector<NodeId> members;
  Node node;  // With its inputs in the old graph.

 private:
  Endpoint result() const { return {members.back(), 0}; }
  bool is_near(NodeId id) const { return id != kNoNode && graph_[id].device == node.device; }
  bool has_residual() const { return node.inputs.size() > 2; }

  // Empty unless it is a finite constant that varies with the feature alone, and adds no axis.
  Doubles by_feature(Endpoint tensor) const {
    const Tensor* value = constant_at(graph_, tensor);
    const int rank = value == nullptr ? 0 : value->shape().rank();
    if (value == nullptr ||
        rank > std::max(node.outputs[0].shape.rank(), node.op.is(Trait::slides) ? 4 : 2))
      return {};
    if (value->size() != 1 &&
        (value->size() != std::ssize(bias_) || value->shape()[rank - 1] != value->size()))
      return {};
    Doubles values = value->to_doubles();
    values.resize(bias_.size(), double{values[0]});
    return std::ranges::all_of(values, [](double each) { return std::isfinite(each); }) ? values
                                                                                        : Doubles();
  }

  void take_padding() {
    const Node& pad = graph_[node.inputs[0].node];
    if (!node.op.is(Trait::slides) || !pad.op.is_named("Pad") ||
        node.attrs.get_or<std::string>("padding", "") != "VALID")
      return;
    const Tensor* given = constant_at(graph_, pad.inputs[1]);
    if (given == nullptr || given->size() != 8) return;
    const std::vector<std::int64_t> edges = given->to_indices();
    if (edges[0] != 0 || edges[1] != 0 || edges[6] != 0 || edges[7] != 0) return;
    node.attrs.set(Symbol("padding"), std::string("EXPLICIT"));
    node.attrs.set(Symbol("explicit_paddings"), edges);
    node.inputs[0] = pad.inputs[0];
    padding_ = {pad.name};
  }

  // x * sigmoid(x).
  bool take_swish() {
    const std::vector<NodeId>& next = readers_[members.back()];
    folded_.swish = next.size() == 2 && is_near(next[0]) && is_near(next[1]) &&
                    graph_[next[0]].op.is_named("Sigmoid") && graph_[next[1]].op.is_named("Mul") &&
                    readers_[next[0]] == std::vector{next[1]};
    if (folded_.swish) members.insert(members.end(), next.begin(), next.end());
    return folded_.swish;
  }

  bool take_normalisation(NodeId id) {
    const Node& norm = graph_[id];
    const auto reads_statistics = [&](NodeId reader) {
      return reader == kNoNode || std::ranges::any_of(graph_[reader].inputs, [&](Endpoint input) {
               return input.node == id && input.port > 0;
             });
    };
    if (has_residual() || !has_channels_last(norm) || norm.inputs[0] != result() ||
        std::ranges::any_of(readers_[id], reads_statistics))
      return false;
    std::array<Doubles, 4> parts;
    for (size_t i = 0; i < parts.size(); ++i) {
      parts[i] = by_feature(norm.inputs[i + 1]);
      if (parts[i].empty()) return false;
    }
    const auto& [gamma, beta, mean, variance] = parts;
    for (size_t i = 0; i < bias_.size(); ++i) {
      const double factor = gamma[i] / std::sqrt(variance[i] + norm.attrs.get_or("epsilon", 1e-4));
      scale_[i] *= factor;
      bias_[i] = (bias_[i] - mean[i]) * factor + beta[i];
    }
    return true;
  }

  bool take(NodeId id) {
    const Node& next = graph_[id];
    if (next.op.is(Trait::normalises)) return take_normalisation(id);
    if (next.op.is_named("Relu", "Relu6")) {
      folded_.low = 0;
      if (next.op.is_named("Relu6")) folded_.high = 6;
      return true;
    }
    const bool scales = next.op.is_named("Mul");
    if (!scales && !next.op.is_named("Add", "AddV2") &&
        !(next.op.is_named("BiasAdd") && has_channels_last(next)))
      return false;
    const Endpoint other = next.inputs[next.inputs[0] == result() ? 1 : 0];
    const Doubles values = by_feature(other);
    if (values.empty()) {
      const bool residual = next.op.is_named("Add", "AddV2") && !has_residual() &&
                            constant_at(graph_, other) == nullptr;
      if (residual) node.inputs.push_back(other);
      return residual;
    }
    if (scales && has_residual()) return false;
    for (size_t i = 0; i < values.size(); ++i) {
      scale_[i] *= scales ? values[i] : 1;
      bias_[i] = scales ? bias_[i] * values[i] : bias_[i] + values[i];
    }
    return true;
  }

  const Graph& graph_;
  const Readers& readers_;
  Doubles scale_;
  Doubles bias_;
  Folded folded_;
  std::vector<std::string> padding_;
};

}  // namespace

Program fold_layers(const Program& program) {
  const Readers readers = readers_of(program);
  std::vector<bool> taken(readers.size());
  std::map<NodeId, Node> layers;  // Each runs in the place of its chain's last op.
  return Rewrite::apply(program, [&](Rewrite& rewrite, Node node, NodeId id) -> Rewrite::Ports {
    if (const std::int64_t features = features_of(program.graph, program.graph[id]); features > 0) {
      Chain chain(program.graph, readers, id, features);
      chain.grow(taken);
      for (const NodeId member : chain.members) taken[member] = true;
      layers[chain.members.back()] = std::move(chain.node);
    }
    if (!taken[id]) return rewrite.add(std::move(node));
    if (!layers.contains(id)) return {};
    for (Endpoint& input : layers[id].inputs) input = rewrite[input];
    return rewrite.add(std::move(layers[id]));
  });
}

}  // namespace placelab::serving
