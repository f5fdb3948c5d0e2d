// Internal.
#pragma once

#include <vector>

#include "core/placement/placement.h"

namespace placelab {

/// The nodes that TensorFlow's constant folding would compute once, on the CPU, so that their
/// kernels never run. It is a prediction: our runtime folds nothing.
std::vector<NodeId> folded_nodes(const Placement& placement);

}  // namespace placelab
