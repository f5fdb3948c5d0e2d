#include "core/graph/graph.h"

#include "core/base/large_vector.h"

namespace placelab {

bool Node::is_compiled() const {
  const auto names = [&](std::string_view attr) {
    return !attrs.get_or<std::string>(attr, "").empty();
  };
  return attrs.get_or("_XlaMustCompile", false) || names("_xla_compile_id") ||
         names("_tpu_replicate");
}

std::vector<FunctionRef> Node::bodies() const {
  const auto body = [&](std::string_view attr) { return attrs.get<FunctionRef>(attr); };
  if (is_call() || direct_call) return {body("f")};
  if (is_if()) return {body("then_branch"), body("else_branch")};
  if (is_while()) return {body("cond"), body("body")};
  return is_case() ? attrs.get<std::vector<FunctionRef>>("branches") : std::vector<FunctionRef>();
}

NodeId Graph::add(Node node) {
  if (!ids_.add(node.name, size(), [&](NodeId id) -> auto& { return nodes_[id].name; })) {
    reject("two nodes are named '{}'", node.name);
  }
  nodes_.push_back(std::move(node));
  return size() - 1;
}

void Graph::reserve(size_t count) {
  reserve_large(nodes_, count);
  ids_.reserve(count);
}

NodeId Graph::find(std::string_view name) const {
  static_assert(kNoNode == NameIndex::kNone);
  return ids_.find(name, [&](NodeId id) -> auto& { return nodes_[id].name; });
}

}  // namespace placelab
