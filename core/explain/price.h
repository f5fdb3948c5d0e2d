// Internal.
#pragma once

#include "core/cost/simulator.h"
#include "core/cost/step_tasks.h"
#include "core/explain/analysis.h"

namespace placelab {

/// The machine that was asked for, or the default one, with the host that was.
Profile choose_profile(const ModelOptions& options);
/// The same, or nothing if neither a machine nor a host was asked for.
std::optional<Profile> asked_profile(const ModelOptions& options);

struct PricedStep : Price {
  StepTasks step;
};

/// The step of a model that is placed, simulated as it is placed.
PricedStep price_step(const Analysis& analysis, const Profile& profile);

}  // namespace placelab
