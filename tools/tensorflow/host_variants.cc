#include "tools/tensorflow/host_variants.h"

#include <optional>
#include <unordered_set>

#include "core/graph/consumers.h"

namespace placelab {
namespace {

bool is_control_flow(const Node& node) {
  using enum Trait;
  return node.op.is(switches, merge, enter, exit, next_iteration);
}

// For an op on a tensor list: whether its elements are for the host alone.
std::optional<bool> has_host_elements(const Node& node) {
  const DType* dtype = node.attrs.find<DType>("element_dtype");
  if (dtype == nullptr || *dtype == DType::variant || !node.op.is(Trait::on_list)) {
    return std::nullopt;
  }
  return *dtype == DType::string || *dtype == DType::resource;
}

class Variants {
 public:
  Variants(const FlatGraph& graph, NodeId first)
      : graph_(graph), first_(first), consumers_(graph, first) {}

  // Marks the nodes that are `seed`, and each user that `passes` the mark on from a marked input.
  std::vector<bool> spread(const auto& seed, const auto& passes) const {
    std::vector<bool> marked(graph_.size() - first_);
    std::vector<NodeId> pending;
    const auto mark = [&](NodeId id) {
      marked[id - first_] = true;
      pending.push_back(id);
    };
    for (NodeId id = first_; id < graph_.size(); ++id) {
      if (seed(graph_.nodes[id])) mark(id);
    }
    while (!pending.empty()) {
      const NodeId id = pending.back();
      pending.pop_back();
      for (const NodeId user : consumers_.of(id)) {
        const Node& node = graph_.nodes[user];
        if (marked[user - first_] || !passes(node)) continue;
        if (std::any_of(node.inputs.begin(), node.inputs.end(),
                        [&](Endpoint in) { return in.node == id && is_variant(in); }))
          mark(user);
      }
    }
    return marked;
  }

  // Where lists of both kinds meet, the last that TensorFlow's search backwards meets decides.
  bool search_finds_host_list(NodeId start) const {
    std::optional<bool> found;
    std::unordered_set<NodeId> seen;
    for (std::vector<NodeId> stack = {start}; !stack.empty();) {
      const NodeId id = stack.back();
      stack.pop_back();
      if (!seen.insert(id).second) continue;
      if (const std::optional<bool> own = has_host_elements(graph_.nodes[id])) found = own;
      for (const Endpoint input : graph_.nodes[id].inputs) {
        if (!found && is_variant(input)) stack.push_back(input.node);
      }
    }
    return found.value_or(false);
  }

  bool is_variant(Endpoint tensor) const { return graph_.type(tensor).dtype == DType::variant; }

 private:
  const FlatGraph& graph_;
  NodeId first_;
  Consumers consumers_;
};

}  // namespace

std::vector<HostVariantUser> host_variant_users(const FlatGraph& graph, NodeId first,
                                                bool types_inferred) {
  std::vector<NodeId> users;
  for (NodeId id = first; id < graph.size(); ++id) {
    const std::vector<Endpoint>& inputs = graph.nodes[id].inputs;
    if (std::any_of(inputs.begin(), inputs.end(),
                    [&](Endpoint in) { return graph.type(in).dtype == DType::variant; }))
      users.push_back(id);
  }
  if (users.empty()) return {};

  const Variants variants(graph, first);
  // TensorFlow infers types through these ops, and through no others that could matter.
  const std::vector<bool> typed = variants.spread(
      [](const Node& node) { return node.host_only; },
      [&](const Node& node) { return types_inferred && node.op.is(Trait::passes_type); });
  const auto lists = [&](bool host) {
    return variants.spread([&](const Node& node) { return has_host_elements(node) == host; },
                           [](const Node& node) { return !has_host_elements(node); });
  };
  const std::vector<bool> host_lists = lists(true);
  const std::vector<bool> other_lists = lists(false);

  std::vector<HostVariantUser> found;
  for (const NodeId id : users) {
    const Node& node = graph.nodes[id];
    const auto is_typed = [&](NodeId producer) { return typed[producer - first]; };
    if (host_lists[id - first] &&
        (!other_lists[id - first] || variants.search_finds_host_list(id))) {
      found.push_back({id, false});
    } else if ((node.op.is(Trait::result) || node.is_identity() || node.is_call() ||
                node.direct_call || is_control_flow(node)) &&
               (std::any_of(node.inputs.begin(), node.inputs.end(),
                            [&](Endpoint in) { return is_typed(in.node); }) ||
                std::any_of(node.control_inputs.begin(), node.control_inputs.end(), is_typed))) {
      found.push_back({id, true});
    }
  }
  return found;
}

}  // namespace placelab
