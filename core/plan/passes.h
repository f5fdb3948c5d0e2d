// Internal. What happens to a graph between placing it and planning a step of it.
#pragma once

#include "core/ops/inference.h"
#include "core/placement/placement.h"

namespace placelab {

/// Changes a placed graph that has no problems, for a step with these shapes. It may sharpen or
/// mark nodes, and Placement::rewrite them. It removes none, so each keeps its name and its origin.
using Pass = void (*)(Placement&, const GivenShapes&);

inline void run_passes(std::span<const Pass> passes, Placement& placement,
                       const GivenShapes& given) {
  for (const Pass pass : passes) pass(placement, given);
}

/// Shapes as far as the graph and the given ones settle them.
inline void infer_step_shapes(Placement& placement, const GivenShapes& given) {
  infer_shapes(placement.graph, given);
}
/// Marks what TensorFlow's constant folding would compute once, on the CPU. Our runtime runs it
/// all.
void mark_folded(Placement& placement, const GivenShapes& given);

/// What the runtime does before it prices a step.
inline constexpr std::array<Pass, 1> kRuntimePasses = {infer_step_shapes};

}  // namespace placelab
