#include "tools/analysis/chains.h"

namespace placelab {
namespace {

NodeId far_end(const Tie& tie, NodeId near) { return tie.user == near ? tie.other : tie.user; }

}  // namespace

Chains::Chains(const Placement& placement)
    : placement_(placement), steps_left_(50'000 + 40 * std::ssize(placement.ties)) {
  for (const Tie& tie : placement.ties) {
    for (const NodeId end : {tie.user, tie.other}) ties_[end].push_back(&tie);
  }
}

std::vector<Tie> Chains::between(NodeId from, NodeId to) {
  if (queue_.empty() || queue_[0] != to) {
    for (const NodeId id : queue_) reached_.erase(id);
    reached_[to] = nullptr;
    queue_ = {to};
    next_ = 0;
  }
  for (; next_ < queue_.size() && !reached_.contains(from) && steps_left_ > 0; ++next_) {
    const NodeId here = queue_[next_];
    for (const Tie* tie : ties_[here]) {
      --steps_left_;
      if (reached_.try_emplace(far_end(*tie, here), tie).second)
        queue_.push_back(far_end(*tie, here));
    }
  }
  std::vector<Tie> chain;
  if (!reached_.contains(from) || steps_left_ <= 0) return chain;
  for (NodeId here = from; here != to; here = far_end(chain.back(), here))
    chain.push_back(*reached_[here]);
  steps_left_ -= std::ssize(chain);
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
