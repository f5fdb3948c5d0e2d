// Internal. What the rules on wasted work ask of a step.
#pragma once

#include "core/cost/kernel_time.h"
#include "core/placement/problems.h"
#include "tools/analysis/price.h"
#include "tools/tensorflow/cost/kernels.h"

namespace placelab::rules {

/// A small product is priced as a whole tile, most of which is empty. This is only its work.
inline double full_card_us(const OpCost& cost, const Card& card) {
  const double gflops = std::max(card.gpu->float32_gflops, tensor_gflops(cost.dtype, card));
  return std::max(cost.flops / gflops, cost.bytes / card.gpu->gb_per_s) / 1e3;
}

/// What the step would gain if the GPU's ops that pass the test were of a type half as wide.
template <class Test>
double gain_from_narrowing(const PlacedModel& model, const PricedStep& price, const Card& card,
                           DType from, DType to, const Test& test) {
  TaskGraph graph = price.step.graph;
  for (int task = 0; task < graph.size(); ++task) {
    const NodeId id = price.step.task_nodes[task];
    OpCost cost = price.step.task_costs[task];
    if (cost.dtype != from || cost.bytes == 0 || cost.kind.empty() ||
        !is_on_gpu(model.placement, id) || !test(id, cost))
      continue;
    cost.dtype = to;
    cost.bytes /= 2;
    graph.tasks[task].times[model.placement.nodes[id].device].run_us =
        kernel_us(cost, card, is_in_cluster(model.placement, id));
  }
  return std::max(0.0, price.time_us - Simulator(graph).time_us(price.step.placed));
}

inline bool multiplies(const FlatNode& node) {
  return node.op.record().cost.family == Family::matmul;
}

inline bool gives(const FlatNode& node, DType dtype) {
  return !node.outputs.empty() && node.outputs[0].dtype == dtype;
}

/// Of a variable if the tensor is its handle.
inline Shape held_shape(const FlatGraph& graph, Endpoint tensor) {
  const TensorType& type = graph.type(tensor);
  if (type.dtype != DType::resource) return type.shape;
  return graph.nodes[maker_of(graph, tensor.node)].attrs.get_or("shape", Shape::unknown());
}

/// Of what the node makes, or of the variable that it writes.
inline Shape written_shape(const FlatGraph& graph, const FlatNode& node) {
  return node.outputs.empty() ? held_shape(graph, node.inputs[0]) : node.outputs[0].shape;
}

}  // namespace placelab::rules
