// The patterns are those of Grappler's remapper with its defaults. XLA gives the same to cuDNN and
// cuBLAS, in more cases.
#include "core/ops/work.h"
#include "tools/tensorflow/cost/kernels.h"

namespace placelab {
namespace {

class Remapper {
 public:
  Remapper(const Placement& placement, const Plan& plan, bool grappler)
      : placement_(placement),
        plan_(plan),
        grappler_(grappler),
        readers_(plan.slots.size()),
        heads_(placement.graph.size(), kNoNode) {}

  std::vector<NodeId> run() {
    collect(plan_.main);
    for (const Step* step : kernels_) {
      if (!grappler_ && !is_in_cluster(placement_, step->node)) continue;
      if (node(*step).op.is(Trait::takes_bias)) fuse_product(*step);
      if (node(*step).op.record().cost.kind == kBatchNorm) fuse_batch_norm(*step);
    }
    return std::move(heads_);
  }

 private:
  const FlatNode& node(const Step& step) const { return placement_.graph.nodes[step.node]; }

  void collect(const Block& block) {
    for (const Step& step : block.steps) {
      const bool is_kernel = step.kind == Step::Kind::kernel && node(step).fate == Fate::runs;
      for (const SlotId input : step.inputs) readers_[input].push_back(is_kernel ? &step : nullptr);
      if (is_kernel && !step.outputs.empty() && !step.inputs.empty()) kernels_.push_back(&step);
      for (const Block& inner : step.blocks) collect(inner);
    }
    for (const SlotId result : block.results) readers_[result].push_back(nullptr);
  }

  // The only reader of the step's result, if it is beside it and is one of those ops.
  const Step* next(const Step* step, std::same_as<const char*> auto... ops) const {
    if (step == nullptr || step->outputs.empty()) return nullptr;
    const std::vector<const Step*>& readers = readers_[step->outputs[0]];
    const Step* reader = readers.size() == 1 ? readers[0] : nullptr;
    return reader != nullptr && node(*reader).op.is_named(ops...) &&
                   heads_[reader->node] == kNoNode && node(*reader).within == node(*step).within &&
                   placement_.nodes[reader->node].device == placement_.nodes[step->node].device
               ? reader
               : nullptr;
  }

  void fuse(const Step& head, std::initializer_list<const Step*> tail) {
    for (const Step* step : tail) {
      if (step != nullptr) heads_[step->node] = head.node;
    }
  }

  void fuse_product(const Step& head) {
    const Step* bias = next(&head, "BiasAdd");
    if (bias == nullptr || bias->inputs[0] != head.outputs[0] || head.inputs.size() < 2) return;
    const Step* relu = next(bias, "Relu");
    const bool is_float32 = node(head).outputs[0].dtype == DType::float32;
    const Shape& filter = plan_.slots[head.inputs[1]].type.shape;
    const bool is_spatial = filter.rank() == 4 && filter[0] > 1 && filter[1] > 1;
    const bool on_gpu = is_on_gpu(placement_, head.node);
    if (is_in_cluster(placement_, head.node)) {
      // XLA leaves a Relu out if its gradient shares the zeros.
      const bool has_gradient = relu != nullptr && readers_[relu->outputs[0]].size() > 1;
      if (on_gpu) fuse(head, {bias, has_gradient ? nullptr : relu});
    } else if (is_float32 && (!on_gpu || (is_spatial && relu != nullptr))) {
      fuse(head, {bias, relu});
    }
  }

  // In training it needs a setting that is off by default.
  void fuse_batch_norm(const Step& head) {
    if (node(head).attrs.get_or("is_training", true) || !is_on_gpu(placement_, head.node)) return;
    const Step* sum = next(&head, "Add", "AddV2");
    if (const Step* relu = next(sum != nullptr ? sum : &head, "Relu")) fuse(head, {sum, relu});
  }

  const Placement& placement_;
  const Plan& plan_;
  bool grappler_;
  std::vector<std::vector<const Step*>> readers_;  // By slot. Null for one that is no kernel.
  std::vector<const Step*> kernels_;
  std::vector<NodeId> heads_;
};

}  // namespace

std::vector<NodeId> remap(const Placement& placement, const Plan& plan, bool grappler) {
  return Remapper(placement, plan, grappler).run();
}

}  // namespace placelab
