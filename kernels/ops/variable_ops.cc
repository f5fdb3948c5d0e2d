// Resource variables. A read shares the value, and an update writes in place only if no read still
// holds it, so a reader never sees a change.
#include "kernels/compose.h"
#include "kernels/registry.h"

namespace placelab {
namespace {

// A handle is a host tensor that holds the address of state that the session owns.
Kernel handle(const Node& node, const NodeState& state) {
  const auto variable = state.get<VariableState>();
  const std::scoped_lock lock(variable->mutex);
  variable->name = node.name;
  const Tensor address = Tensor::allocate(DType::resource, {});
  *address.data<VariableState*>() = variable.get();
  return [address](const Call& call) { call.output() = address; };
}

VariableState& variable_of(const Call& call) { return **call.input(0).data<VariableState*>(); }

// The caller holds the lock.
Tensor& value_of(VariableState& variable, const Call& call, DType dtype) {
  if (!variable.value.has_value()) {
    throw Error(ErrorCode::failed_precondition,
                "variable '{}' has no value yet. Run its initializer first.", variable.name);
  }
  if (variable.value.dtype() != dtype)
    reject("variable '{}' holds {}, not {}", variable.name, variable.value.dtype(), dtype);
  // Under the cost policy, an initializer may have left it on another device.
  Memory& here = call.worker().memory();
  if (&variable.value.memory() != &here) variable.value = variable.value.to(here);
  return variable.value;
}

Kernel read(const Node& node, const NodeState& /*state*/) {
  return [dtype = node.outputs[0].dtype](const Call& call) {
    VariableState& variable = variable_of(call);
    const std::scoped_lock lock(variable.mutex);
    call.output() = value_of(variable, call, dtype);
  };
}

Kernel read_rows(const Node& node, const NodeState& /*state*/) {
  return [dtype = node.outputs[0].dtype,
          batch_dims = node.attrs.get_or<std::int64_t>("batch_dims", 0)](const Call& call) {
    VariableState& variable = variable_of(call);
    const std::scoped_lock lock(variable.mutex);
    call.output() =
        picked(backend(call), value_of(variable, call, dtype), call.input(1), 0, batch_dims);
  };
}

void is_initialized(const Call& call) {
  VariableState& variable = variable_of(call);
  const std::scoped_lock lock(variable.mutex);
  call.output() = Tensor::scalar(variable.value.has_value());
}

void require_shape(const VariableState& variable, const Shape& wanted, const Tensor& value) {
  if (!wanted.compatible_with(value.shape())) {
    reject("variable '{}' has shape {}, but the value has shape {}", variable.name, wanted,
           value.shape());
  }
}

Kernel assign(const Node& node, const NodeState& /*state*/) {
  return [shape = node.attrs.get_or("shape", Shape::unknown()),
          validates = node.attrs.get_or("validate_shape", false)](const Call& call) {
    VariableState& variable = variable_of(call);
    const std::scoped_lock lock(variable.mutex);
    require_shape(variable,
                  validates && variable.value.has_value() ? variable.value.shape() : shape,
                  call.input(1));
    variable.value = call.input(1).kept();
  };
}

Kernel update(const Node& node, const NodeState& /*state*/) {
  const DType dtype = node.attrs.get<DType>("dtype");
  const int formula =
      find_formula(node.op.is_named("AssignAddVariableOp") ? "AddV2" : "Sub", dtype, dtype);
  return [formula](const Call& call) {
    VariableState& variable = variable_of(call);
    const std::scoped_lock lock(variable.mutex);
    Tensor& value = value_of(variable, call, call.input(1).dtype());
    require_shape(variable, value.shape(), call.input(1));
    Tensor next =
        value.unique() ? value : Tensor::allocate(value.dtype(), value.shape(), value.memory());
    if (next.size() > 0) backend(call).combine(formula, value, call.input(1), next);
    value = std::move(next);
  };
}

}  // namespace

void add_variable_kernels(KernelRegistry& registry) {
  // With no int32 handle on a GPU, an int32 variable and all its ops stay on the CPU.
  OpKernels(registry, "VarHandleOp", "dtype", handle).cpu().gpu(kAllButInt32, {"resource"});
  OpKernels(registry, "VarIsInitializedOp", "", plain(is_initialized)).cpu().gpu_on_host({});
  OpKernels(registry, "ReadVariableOp", "dtype", read).cpu().gpu({}, {"resource"});
  for (const DType index : {DType::int32, DType::int64}) {
    OpKernels(registry, "ResourceGather", "dtype", read_rows)
        .where("Tindices", index)
        .cpu(kAllTypes)
        .gpu(kAllButInt32, {"resource"});
  }
  OpKernels(registry, "AssignVariableOp", "dtype", assign)
      .cpu(kAllTypes)
      .gpu(kAllTypes, {"resource"});
  for (const auto* op : {"AssignAddVariableOp", "AssignSubVariableOp"}) {
    OpKernels(registry, op, "dtype", update).cpu(kNumbers).gpu(kNumbers, {"resource"});
  }
}

}  // namespace placelab
