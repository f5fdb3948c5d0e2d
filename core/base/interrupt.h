// Internal.
#pragma once

namespace placelab {

/// Only a program that handles signals late, as Python does, sets this, and before any work.
inline void (*interrupt_hook)() = nullptr;

/// Long work calls this now and then. It may throw, and not an Error, to end that work.
inline void poll_interrupt() {
  if (interrupt_hook != nullptr) interrupt_hook();
}

}  // namespace placelab
