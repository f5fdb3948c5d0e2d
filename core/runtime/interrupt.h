// Internal.
#pragma once

namespace placelab {

/// If set, a running loop calls it now and then, and it may throw to end the step. Only a program
/// that handles signals late, as Python does, sets it, and before any step runs.
inline void (*check_interrupt)() = nullptr;

}  // namespace placelab
