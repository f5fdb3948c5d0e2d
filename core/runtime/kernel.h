// Internal. What a kernel is to the runtime.
#pragma once

#include <functional>
#include <memory>

#include "core/plan/plan.h"
#include "core/runtime/device.h"
#include "core/runtime/resources.h"

namespace placelab {

/// One run of a kernel. Each input is already in the memory that the kernel asked for.
class Call {
 public:
  Call(Tensor* slots, const Step& step, Device& worker)
      : slots_(slots), step_(step), worker_(worker) {}

  /// The device that does the work: the CPU, for a GPU kernel whose output is in host memory.
  Device& worker() const { return worker_; }
  int input_count() const { return static_cast<int>(step_.inputs.size()); }
  const Tensor& input(int port) const { return slots_[step_.inputs[port]]; }
  Tensor& output(int port = 0) const { return slots_[step_.outputs[port]]; }

  /// Whether the kernel may write over an input, since nothing else will read it.
  bool owns_input(int port) const {
    const auto& dead = step_.dead;
    return std::find(dead.begin(), dead.end(), step_.inputs[port]) != dead.end() &&
           input(port).unique();
  }
  /// For an input that the kernel owns. It is then gone.
  Tensor&& take_input(int port) const { return std::move(slots_[step_.inputs[port]]); }
  /// Gives the first output fresh memory, and returns it.
  Tensor& allocate(DType dtype, const Shape& shape) const {
    return output() = Tensor::allocate(dtype, shape, worker_.memory());
  }

 private:
  Tensor* slots_;
  const Step& step_;
  Device& worker_;
};

/// May be called from several threads at once. It may only queue its work on a GPU.
using Kernel = std::function<void(const Call&)>;
/// The kernel must not keep a reference to the node.
using KernelFactory = std::function<Kernel(const Node&, const NodeState&)>;

/// The runtime's own catalog, with the code behind each entry.
class KernelRegistry {
 public:
  /// Knows every op that the builder can make, and no kernels.
  KernelRegistry();

  /// `factory` is empty for an op that is only placed, as control flow is.
  /// An elementwise kernel has the number of its `formula`, so that it can be fused.
  void add(KernelDef def, KernelFactory factory, int formula = -1);
  int formula(const KernelDef& def) const { return formulas_[def.id]; }
  std::shared_ptr<const Catalog> catalog() const { return catalog_; }
  bool can_run(const KernelDef& def) const { return static_cast<bool>(factories_[def.id]); }
  Kernel make(const KernelDef& def, const Node& node, const NodeState& state) const;

 private:
  std::shared_ptr<Catalog> catalog_;
  std::vector<KernelFactory> factories_;
  std::vector<int> formulas_;
};

/// Runs a kernel. An Error from it gains the node's name; other exceptions pass unchanged.
inline void run_kernel(const Kernel& kernel, const Call& call, const Node& node,
                       const Target& target, DeviceId device) {
  try {
    kernel(call);
  } catch (const Error& error) {
    throw Error(error.code(), "node '{}' ({}) on {}: {}", node.name, node.op, target.brief(device),
                error.what());
  }
}

}  // namespace placelab
