// Internal. What happens to a graph between placing it and planning a step of it.
#pragma once

#include "core/ops/inference.h"
#include "core/plan/plan.h"

namespace placelab {

/// One step, as it was asked for.
struct StepRequest {
  PlanRequest request;
  GivenShapes shapes;
};

/// Changes a placed graph that has no problems, for one step. It may sharpen nodes' shapes, and
/// give them a Fate. It removes none, so each keeps its name and its origin.
using Pass = void (*)(Placement&, const StepRequest&);

inline void run_passes(std::span<const Pass> passes, Placement& placement,
                       const StepRequest& step) {
  for (const Pass pass : passes) pass(placement, step);
}

/// Folds what TensorFlow would compute once, on the CPU, from constants alone.
void mark_folded(Placement& placement, const StepRequest& step);

/// What the runtime does before it prices a step.
inline constexpr std::array<Pass, 1> kRuntimePasses = {
    [](Placement& placement, const StepRequest& step) {
      infer_shapes(placement.graph, step.shapes);
    }};

}  // namespace placelab
