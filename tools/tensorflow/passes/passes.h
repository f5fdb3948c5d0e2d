// Internal. What TensorFlow does to a placed graph, as far as that changes which nodes run and what
// is copied. It moves no node to another device. Each pass is in the file of its name.
#pragma once

#include <span>

#include "core/plan/passes.h"

namespace placelab {

/// A session's calls become part of the graph around them.
void splice_calls(Placement& placement, const StepRequest& step);
/// Folds what reads only a shape, where Grappler would know that.
void fold_shapes(Placement& placement, const StepRequest& step);
/// Merges nodes that compute the same, and those that only pass on their input.
void merge_equal_nodes(Placement& placement, const StepRequest& step);
/// Prunes all that the fetches no longer need.
void prune(Placement& placement, const StepRequest& step);

/// In order. Without Grappler, only XLA's clusters are changed.
std::span<const Pass> tensorflow_passes(bool grappler);

}  // namespace placelab
