#include "tools/rules/rule.h"
#include "tools/rules/traffic.h"

namespace placelab::rules {
namespace {

Findings check_gpu_copies(const Subject& subject) {
  const PlacedModel& model = subject.model;
  Nodes readers;
  for (const Step* copy : model.copies) {
    const Slot& from = model.plan.slots[copy->inputs[0]];
    if (from.memory != kHostMemory && model.plan.slots[copy->outputs[0]].memory != kHostMemory &&
        copy->node != kNoNode && is_large(from.type))
      readers.push_back(copy->node);
  }
  if (readers.empty()) return {};
  return {{.title =
               fmt::format("The step copies {} from one GPU to another, for {}.",
                           counted(std::ssize(readers), "tensor"), model.layers().subject(readers)),
           .nodes = readers,
           .fix = "`placelab optimize --override` tells whether another split is faster."}};
}

}  // namespace

Rule gpu_copies() {
  return {.entries = {{"gpu_copies", R"(
Large tensors go from one GPU to another. `placelab optimize --override` tells whether another split is faster.
)"}},
          .stage = Stage::step,
          .check = check_gpu_copies};
}

}  // namespace placelab::rules
