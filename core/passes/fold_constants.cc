#include <numeric>

#include "core/passes/passes.h"
#include "core/runtime/kernel.h"

namespace placelab::serving {
namespace {

// A result that is larger than its inputs by more than this is cheaper to make than to keep.
constexpr std::int64_t kMostGrowthBytes = 1 << 20;

// Empty if it must be left to each step, which also reports any fault in it.
std::vector<Tensor> evaluate_now(const Graph& graph, const Node& node, const Devices& devices) try {
  const auto is_list = [](const TensorType& type) { return type.dtype == DType::variant; };
  if (node.stateful || node.inputs.empty() || !node.bodies().empty() ||
      std::ranges::any_of(node.outputs, is_list))
    return {};
  std::vector<Tensor> slots;
  for (const Endpoint input : node.inputs) {
    const Tensor* value = constant_at(graph, input);
    if (value == nullptr) return {};
    slots.push_back(*value);
  }
  Step step{.inputs = std::vector<SlotId>(slots.size()),
            .outputs = std::vector<SlotId>(node.outputs.size())};
  std::iota(step.inputs.begin(), step.inputs.end(), 0);
  std::iota(step.outputs.begin(), step.outputs.end(), step.inputs.size());
  slots.resize(slots.size() + node.outputs.size());
  Resources resources;
  const KernelRegistry& kernels = devices.kernels();
  kernels.make(*kernels.catalog()->find(node, Symbol("CPU")), node,
               {resources})(Call(slots.data(), step, devices[0]));
  std::int64_t growth = 0;
  for (SlotId slot = 0; slot < std::ssize(slots); ++slot)
    growth += (slot < std::ssize(step.inputs) ? -1 : 1) * slots[slot].bytes();
  if (growth > kMostGrowthBytes) return {};
  return {slots.begin() + std::ssize(step.inputs), slots.end()};
} catch (const Error&) {
  return {};
}

}  // namespace

Program fold_constants(const Program& program, const Devices& devices) {
  return Rewrite::apply(program, [&](Rewrite& rewrite, Node node, NodeId /*id*/) {
    Rewrite::Ports ports;
    for (Tensor& value : evaluate_now(rewrite.graph(), node, devices))
      ports.push_back(rewrite.add_constant(node, std::move(value)));
    return ports.empty() ? rewrite.add(std::move(node)) : ports;
  });
}

}  // namespace placelab::serving
