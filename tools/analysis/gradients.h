// Internal. What the replicas of a training step must exchange.
#pragma once

#include "core/cost/all_reduce.h"
#include "tools/analysis/price.h"

namespace placelab {

/// Of the variables that the step both computes with and updates. An optimizer's state is not among
/// them.
Gradients gradients_of(const StepTasks& step, const Placement& placement);

}  // namespace placelab
