#include <unordered_map>

#include "core/graph/site_view.h"
#include "tools/tensorflow/passes/passes.h"

namespace placelab {
namespace {

// Merges within one body. Nodes of two bodies stay apart, though TensorFlow would inline both.
class Merger : SiteView<FlatGraph> {
 public:
  Merger(Placement& placement, SiteId id) : SiteView(placement.graph, id), placement_(placement) {}

  void merge(const std::vector<bool>& fed) {
    const std::vector<bool> read_elsewhere = find_remote_reads();
    std::unordered_multimap<size_t, NodeId> seen(graph.size());
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (placed(id).fate != Fate::runs || (!fed.empty() && fed[id]) || !is_pure(id)) continue;
      if (node.is_identity() && node.outputs.size() == 1) {
        // One that stands between two other devices, or that reads a reference, has a purpose.
        const bool relays = read_elsewhere[id] && device(id) != device(node.inputs[0].node);
        if (!relays && !placement_.target.catalog().makes_reference(graph[node.inputs[0].node])) {
          merge_into(id, source(node.inputs[0]));
          continue;
        }
      }
      const size_t key = hash(id);
      const auto [first, last] = seen.equal_range(key);
      const auto equal =
          std::find_if(first, last, [&](const auto& other) { return same(id, other.second); });
      equal != last ? merge_into(id, {equal->second, 0}) : static_cast<void>(seen.emplace(key, id));
    }
  }

 private:
  DeviceId device(NodeId id) const { return placement_.nodes[site.nodes[id]].device; }

  bool is_pure(NodeId id) const {
    using enum Trait;
    const Node& node = graph[id];
    return !node.stateful && !node.outputs.empty() && expansion(id) == nullptr &&
           (!node.inputs.empty() || node.op.is(constant)) &&
           !node.op.is(has_default, enter, exit, next_iteration, Trait::merge, writes_variable) &&
           (node.inputs.empty() || node.is_identity() ||
            !placement_.target.catalog().takes_reference(node, 0));
  }

  std::vector<bool> find_remote_reads() const {
    std::vector<bool> remote(graph.size());
    for (NodeId id = 0; id < graph.size(); ++id) {
      for (const Endpoint input : graph[id].inputs) {
        if (device(input.node) != device(id)) remote[input.node] = true;
      }
    }
    return remote;
  }

  Endpoint source(Endpoint tensor) const {
    const FlatNode& node = placed(tensor.node);
    return node.fate == Fate::merged ? Endpoint{node.twin.node, node.twin.port + tensor.port}
                                     : tensor;
  }

  void merge_into(NodeId id, Endpoint twin) const {
    placed(id).fate = Fate::merged;
    placed(id).twin = twin;
  }

  // The importer gives nodes with equal attributes the very same ones, unless those are large.
  size_t hash(NodeId id) const {
    size_t key = std::hash<const void*>()(graph[id].attrs.entries().data()) + device(id);
    for (const Endpoint input : graph[id].inputs)
      key = (key * 1'000'003 + source(input).node) * 31 + source(input).port;
    for (const NodeId input : graph[id].control_inputs) key = key * 1'000'003 + input;
    return key;
  }

  bool same(NodeId a, NodeId b) const {
    const Node& x = graph[a];
    const Node& y = graph[b];
    return &x.op.record() == &y.op.record() && device(a) == device(b) &&
           x.attrs.entries().data() == y.attrs.entries().data() &&
           x.control_inputs == y.control_inputs &&
           std::equal(x.inputs.begin(), x.inputs.end(), y.inputs.begin(), y.inputs.end(),
                      [&](Endpoint i, Endpoint j) { return source(i) == source(j); });
  }

  Placement& placement_;
};

}  // namespace

void merge_equal_nodes(Placement& placement, const StepRequest& step) {
  std::vector<bool> fed(placement.graph.sites[0].nodes.size());
  for (const PlanRequest::Feed& feed : step.request.feeds) fed[feed.tensor.node] = true;
  for (SiteId site = 0; site < std::ssize(placement.graph.sites); ++site)
    Merger(placement, site).merge(site == 0 ? fed : std::vector<bool>());
}

}  // namespace placelab
