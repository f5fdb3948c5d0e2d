// The public C++ interface: all that docs/cpp.md describes. Whatever a header marks as internal
// may change in any release.
#pragma once

#include "core/distribute/strategy.h"
#include "core/graph/builder.h"
#include "core/runtime/eager.h"
#include "core/runtime/session.h"
#include "kernels/local_devices.h"
