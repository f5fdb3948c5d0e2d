// Internal.
#pragma once

#include "core/runtime/kernel.h"

namespace placelab {

/// For a graph from a file. Throws Unimplemented, listing every op, type and attribute in it, or in
/// its functions, that the runtime cannot run as TensorFlow would.
void require_runnable(const Graph& graph, const KernelRegistry& kernels);

}  // namespace placelab
