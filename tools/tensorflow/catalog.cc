#include "tools/tensorflow/catalog.h"

#include <algorithm>

#include "core/placement/constraints.h"
#include "tools/tensorflow/host_variants.h"

namespace placelab {
namespace {

void keep_variants_on_host(Constraints& constraints) {
  const Placement& placement = constraints.placement();
  Groups& groups = constraints.groups();
  const int cpu = placement.target.type_index(0);
  for (const auto [id, unless_assigned] :
       host_variant_users(placement.graph, constraints.first(), !constraints.inspected())) {
    if (unless_assigned && !groups[id].assigned.empty()) continue;
    Group limits{.host_only = true};
    limits.support[cpu] = groups[id].support[cpu];
    groups.limit(id, limits, id);
  }
}

// TensorFlow uses these only where they are asked for, or where nothing else will do.
void set_aside_xla_devices(Constraints& constraints) {
  const auto is_xla = [](Symbol type) { return type == "TPU" || type.view().starts_with("XLA_"); };
  const std::vector<Symbol>& types = constraints.placement().target.types();
  if (std::none_of(types.begin(), types.end(), is_xla)) return;
  for (NodeId id = constraints.first(); id < constraints.placement().graph.size(); ++id) {
    Group& group = constraints.groups()[id];
    Support others = group.support;
    for (size_t i = 0; i < types.size(); ++i) {
      if (is_xla(types[i])) others[i].reset();
    }
    if (others != Support() && !is_xla(group.requested.type)) group.support = others;
  }
}

}  // namespace

void TensorFlowCatalog::add(Signature signature, OpFacts facts) {
  facts_[signature.op] = std::move(facts);
  add(std::move(signature));
}

const OpFacts* TensorFlowCatalog::facts(Symbol op) const {
  const auto found = facts_.find(op);
  return found == facts_.end() ? nullptr : &found->second;
}

std::vector<Symbol> TensorFlowCatalog::ops() const {
  std::vector<Symbol> names;
  for (const auto& [name, facts] : facts_) names.push_back(name);
  std::sort(names.begin(), names.end(), [](Symbol a, Symbol b) { return a.view() < b.view(); });
  return names;
}

void TensorFlowCatalog::add_constraints(Constraints& constraints) const {
  keep_variants_on_host(constraints);
  set_aside_xla_devices(constraints);
}

std::string to_string(const Signature& signature) {
  const auto listed = [](const std::vector<Arg>& args) {
    std::vector<std::string> texts;
    for (const Arg& arg : args) {
      texts.push_back(fmt::format("{}: {}{}{}{}{}", arg.name, arg.ref ? "&" : "", arg.count_attr,
                                  arg.count_attr.empty() ? "" : "*",
                                  arg.type_attr.empty() ? to_string(arg.type) : arg.type_attr.str(),
                                  arg.list ? "..." : ""));
    }
    return join(texts);
  };
  return fmt::format("{}({}){}{}{}", signature.op, listed(signature.inputs),
                     signature.outputs.empty() ? "" : " -> ", listed(signature.outputs),
                     signature.stateful ? "!" : "");
}

}  // namespace placelab
