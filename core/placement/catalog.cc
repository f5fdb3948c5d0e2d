#include "core/placement/catalog.h"

#include <algorithm>

namespace placelab {
namespace {

template <class T>
bool holds(const Attrs& attrs, Symbol name, const Attr& value) {
  const T* found = attrs.find<T>(name);
  return found != nullptr && std::holds_alternative<T>(value) && *found == std::get<T>(value);
}

bool on_host(const Node& node, const KernelDef* kernel, const std::vector<Arg>* args, int port,
             DType dtype) {
  if (dtype == DType::resource || dtype == DType::string) return true;
  // These take any types, so their kernels cannot list the int32 ports.
  if (kernel == nullptr || args == nullptr || node.is_call() || node.is_while()) {
    return dtype == DType::int32;
  }
  if (kernel->host_args.empty()) return false;
  const Arg* arg = arg_at(*args, node.attrs, port);
  return arg != nullptr && has(kernel->host_args, arg->name);
}

}  // namespace

bool KernelDef::accepts(const Attrs& attrs) const {
  return std::all_of(constraints.begin(), constraints.end(), [&](const Constraint& constraint) {
    if (!constraint.values.empty()) {
      return std::any_of(constraint.values.begin(), constraint.values.end(),
                         [&](const Attr& value) {
                           return holds<std::string>(attrs, constraint.attr, value) ||
                                  holds<std::int64_t>(attrs, constraint.attr, value) ||
                                  holds<bool>(attrs, constraint.attr, value);
                         });
    }
    const auto allowed = [&](DType dtype) { return has(constraint.allowed, dtype); };
    if (const auto* one = attrs.find<DType>(constraint.attr)) return allowed(*one);
    const auto* list = attrs.find<std::vector<DType>>(constraint.attr);
    return list != nullptr && std::all_of(list->begin(), list->end(), allowed);
  });
}

void Catalog::add(Signature signature) {
  const Symbol op = signature.op;
  ops_[op] = std::move(signature);
}

int Catalog::add(KernelDef kernel) {
  kernel.id = count_;
  const Symbol op = kernel.op;
  kernels_[op].push_back(std::move(kernel));
  return count_++;
}

const Signature* Catalog::signature(Symbol op) const {
  const auto found = ops_.find(op);
  return found == ops_.end() ? nullptr : &found->second;
}

std::span<const KernelDef> Catalog::kernels(Symbol op) const {
  const auto found = kernels_.find(op);
  return found == kernels_.end() ? std::span<const KernelDef>() : found->second;
}

const KernelDef* Catalog::find(const Node& node, Symbol device_type) const {
  static const Symbol any_type("DEFAULT");
  static const Symbol label_attr("_kernel");
  const auto* label = node.attrs.find<std::string>(label_attr);
  const std::span<const KernelDef> all = kernels(node.op);
  for (const Symbol type : {device_type, any_type}) {
    const KernelDef* best = nullptr;
    for (const KernelDef& kernel : all) {
      if (kernel.device_type != type || !kernel.accepts(node.attrs)) continue;
      if (kernel.label != (label != nullptr ? *label : std::string_view())) continue;
      if (best == nullptr || kernel.priority > best->priority) best = &kernel;
    }
    if (best != nullptr) return best;
  }
  return nullptr;
}

bool Catalog::makes_reference(const Node& node) const {
  const Signature* known = signature(node.op);
  return known != nullptr && !known->outputs.empty() && known->outputs[0].ref;
}

bool Catalog::takes_reference(const Node& node, int port) const {
  const Signature* known = signature(node.op);
  const Arg* arg = known != nullptr ? arg_at(known->inputs, node.attrs, port) : nullptr;
  return arg != nullptr && arg->ref;
}

bool Catalog::input_on_host(const Node& node, const KernelDef* kernel, int port,
                            DType dtype) const {
  const Signature* known = signature(node.op);
  return on_host(node, kernel, known != nullptr ? &known->inputs : nullptr, port, dtype);
}

bool Catalog::output_on_host(const Node& node, const KernelDef* kernel, int port) const {
  const Signature* known = signature(node.op);
  return on_host(node, kernel, known != nullptr ? &known->outputs : nullptr, port,
                 node.outputs[port].dtype);
}

bool Catalog::works_on_host(const Node& node, const KernelDef* kernel) const {
  // A handle is always on the host, and says nothing of where its variable is.
  return !node.outputs.empty() && node.outputs[0].dtype != DType::resource &&
         output_on_host(node, kernel, 0);
}

bool is_dataset(const Node& node) {
  return node.op.is(Trait::makes_dataset) && node.outputs.size() == 1 &&
         node.outputs[0].dtype == DType::variant;
}

}  // namespace placelab
