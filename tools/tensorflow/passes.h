// Internal.
#pragma once

#include "core/plan/passes.h"
#include "tools/tensorflow/loop_trips.h"

namespace placelab {

/// What TensorFlow does to a placed graph, as far as placelab follows it.
inline constexpr auto kTensorFlowPasses = std::to_array<Pass>({
    // TensorFlow folds without knowing the shapes that will be fed.
    [](Placement& placement, const GivenShapes& /*given*/) {
      infer_shapes(placement.graph, {}, count_loop);
    },
    mark_folded,
    [](Placement& placement, const GivenShapes& given) {
      if (!given.empty()) infer_shapes(placement.graph, given, count_loop);
    },
});

}  // namespace placelab
