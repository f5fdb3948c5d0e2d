#include "core/runtime/kernel.h"

namespace placelab {

KernelRegistry::KernelRegistry() : catalog_(std::make_shared<Catalog>()) {
  for (const Signature* signature : Records::all().signatures()) catalog_->add(*signature);
}

void KernelRegistry::add(KernelDef def, KernelFactory factory, int formula) {
  formulas_.push_back(formula);
  catalog_->add(std::move(def));
  factories_.push_back(std::move(factory));
}

Kernel KernelRegistry::make(const KernelDef& def, const Node& node, const NodeState& state) const {
  if (!factories_[def.id]) {
    throw Error(ErrorCode::unimplemented, "node '{}': {} can be placed here, but not run",
                node.name, node.op);
  }
  return factories_[def.id](node, state);
}

}  // namespace placelab
