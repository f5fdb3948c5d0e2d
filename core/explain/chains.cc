#include "core/explain/chains.h"

namespace placelab {
namespace {

NodeId far_end(const Tie& tie, NodeId near) { return tie.user == near ? tie.other : tie.user; }

}  // namespace

Chains::Chains(const Placement& placement) : placement_(placement) {
  for (const Tie& tie : placement.ties) {
    for (const NodeId end : {tie.user, tie.other}) ties_[end].push_back(&tie);
  }
}

std::vector<Tie> Chains::between(NodeId from, NodeId to) {
  std::unordered_map<NodeId, const Tie*> reached{{to, nullptr}};
  std::vector<NodeId> queue{to};
  for (size_t next = 0; next < queue.size() && !reached.contains(from) && steps_left_ > 0; ++next) {
    const NodeId here = queue[next];
    for (const Tie* tie : ties_[here]) {
      --steps_left_;
      if (reached.try_emplace(far_end(*tie, here), tie).second)
        queue.push_back(far_end(*tie, here));
    }
  }
  std::vector<Tie> chain;
  if (!reached.contains(from)) return chain;
  for (NodeId here = from; here != to; here = far_end(chain.back(), here))
    chain.push_back(*reached[here]);
  return chain;
}

std::vector<std::string> Chains::sentences(NodeId from, NodeId to) {
  std::vector<std::string> all;
  const std::vector<FlatNode>& nodes = placement_.graph.nodes;
  for (const Tie& tie : between(from, to))
    all.push_back(fmt::format("'{}' {} '{}'", nodes[tie.user].name, to_string(tie.kind),
                              nodes[tie.other].name));
  return all;
}

}  // namespace placelab
