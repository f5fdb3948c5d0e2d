#include "tools/tensorflow/size_limit.h"

#include <unordered_map>

namespace placelab {
namespace {

struct Size {
  std::int64_t nodes = 0;
  std::int64_t names = 0;  // With the labels.
  std::int64_t name_bytes = 0;
};
using SizeCache = std::unordered_map<const Function*, Size>;

// An upper bound on what `graph` becomes. Each function is counted once.
Size flat_size(const Graph& graph, SizeCache& sizes) {
  Size total;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    total.nodes +=
        node_weight(node.inputs.size() + node.control_inputs.size(), node.outputs.size());
    total.names += 1 + std::ssize(node.colocation);
    total.name_bytes += std::ssize(node.name);
    constexpr std::int64_t kBytesOfAString = 32;
    for (const std::string& label : node.colocation)
      total.name_bytes += std::ssize(label) + kBytesOfAString;
    for (const FunctionRef& function : node.attrs.functions()) {
      if (!sizes.contains(function.get())) {
        const Size size = flat_size(function->body, sizes);
        sizes[function.get()] = size;
      }
      const Size& body = sizes[function.get()];
      // A loop's two bodies share five nodes of plumbing for each variable.
      const std::int64_t plumbing =
          3 * std::ssize(node.inputs) + std::ssize(node.outputs) + kNodesOfACall;
      check_flat_size(total.nodes += body.nodes + plumbing);
      total.names += body.names + plumbing;
      total.name_bytes += body.name_bytes + (body.names + plumbing) * std::ssize(node.name);
    }
    check_flat_size(total.nodes);
    if (total.name_bytes > 1 << 30) {
      throw Error(ErrorCode::resource_exhausted,
                  "with its functions inlined, the graph's names would pass the limit of 1 GiB");
    }
  }
  return total;
}

}  // namespace

void check_flat_size(std::int64_t nodes) {
  if (nodes > kMaxFlatNodes) {
    throw Error(ErrorCode::resource_exhausted,
                "with its functions inlined, the graph would pass the limit of {} nodes. A node "
                "counts once for each of its outputs",
                kMaxFlatNodes);
  }
}

void check_flat_size(const Graph& graph) {
  SizeCache sizes;
  flat_size(graph, sizes);
}

}  // namespace placelab
