// Grappler's layout optimizer gives cuDNN's ops the layout that the card prefers. It carries that
// through elementwise ops, and transposes wherever any other op needs the layout that was written.
#include "core/cost/kernel_time.h"
#include "core/ops/work.h"
#include "tools/tensorflow/cost/kernels.h"

namespace placelab {
namespace {

// Channels last wins if half the convolutions use tensor cores. TF32 counts only without gradients.
bool prefers_channels_last(const StepTasks& step, const Placement& placement, const Card& card) {
  double convolutions = 0;
  double half = 0;
  double tf32 = 0;
  bool has_float32_gradient = false;
  for (int task = 0; task < step.graph.size(); ++task) {
    const OpCost& cost = step.task_costs[task];
    if (cost.kind != kConvolutions || cost.family != Family::matmul ||
        !is_on_gpu(placement, step.task_nodes[task]))
      continue;
    const bool is_float32 = cost.dtype == DType::float32;
    if (cost.window.pass != Window::Pass::forward) {
      has_float32_gradient = has_float32_gradient || is_float32;
      continue;
    }
    ++convolutions;
    if (tensor_gflops(cost.dtype, card) > 0) ++(is_float32 ? tf32 : half);
  }
  return convolutions > 0 && half + (has_float32_gradient ? 0 : tf32) >= convolutions / 2;
}

}  // namespace

std::vector<double> transposes(const StepTasks& step, const Placement& placement,
                               const Card& card) {
  const TaskGraph& graph = step.graph;
  const bool channels_last = prefers_channels_last(step, placement, card);
  std::vector<double> bytes(graph.size());
  std::vector<bool> is_turned(graph.values.size());
  std::vector<bool> has_both(graph.values.size());
  const auto is_image = [&](int value) {
    const Endpoint tensor = step.value_tensors[value];
    // What a lowered loop carries is named after a node that no longer has outputs.
    return tensor.node != kNoNode &&
           tensor.port < std::ssize(placement.graph.nodes[tensor.node].outputs) &&
           placement.graph.type(tensor).shape.rank() >= 4;
  };
  for (int task = 0; task < graph.size(); ++task) {
    const TaskGraph::Task& own = graph.tasks[task];
    const OpCost& cost = step.task_costs[task];
    const NodeId id = step.task_nodes[task];
    const bool is_open =
        is_on_gpu(placement, id) && !is_in_cluster(placement, id) && !cost.kind.empty();
    bool turns = false;
    if (is_open) {
      const FlatNode& node = placement.graph.nodes[id];
      const bool follows = cost.kind == kElementwise || cost.kind == records::kReduction.kind ||
                           cost.kind == records::kMovement.kind || cost.family == Family::free ||
                           node.op.is(Trait::identity);
      turns =
          is_cudnn_image_op(cost)
              ? node.attrs.get_or<std::string>("data_format", "").starts_with("NC") == channels_last
              : follows && std::ranges::any_of(own.inputs, [&](const auto& input) {
                  return input.value >= 0 && is_turned[input.value];
                });
    }
    const bool has_filter = cost.window.taps > 0 && cost.window.pass != Window::Pass::filter;
    for (size_t port = 0; port < own.inputs.size(); ++port) {
      const int value = own.inputs[port].value;
      if (value < 0 || is_turned[value] == turns || has_both[value] || !is_image(value) ||
          (has_filter && port == 1))
        continue;
      has_both[value] = true;
      // It is the GPU that turns a tensor back.
      bytes[is_open ? task : graph.values[value].producer] += graph.values[value].bytes;
    }
    if (turns && !own.outputs.empty() && (has_filter || cost.window.taps == 0))
      is_turned[own.outputs[0]] = is_image(own.outputs[0]);
  }
  return bytes;
}

}  // namespace placelab
