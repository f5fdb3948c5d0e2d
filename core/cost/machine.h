// Internal.
#pragma once

#include "core/cost/profile.h"
#include "core/cost/task_graph.h"
#include "core/placement/target.h"

namespace placelab {

/// A processor for each of the target's devices. All CPUs share the host's memory and thread.
/// Throws if the target has GPUs and the profile has none, or more than kMaxProcessors devices.
Machine make_machine(const Target& target, const Profile& profile);

}  // namespace placelab
