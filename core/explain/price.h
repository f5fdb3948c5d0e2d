// Internal.
#pragma once

#include "core/cost/simulator.h"
#include "core/cost/step_tasks.h"
#include "core/explain/analysis.h"
#include "core/explain/report.h"

namespace placelab {

/// The machine that was asked for, or the default one, with the host that was.
Profile choose_profile(const ModelOptions& options);

/// The step of a model that is placed, simulated as it is placed.
struct Price {
  Price(const Analysis& analysis, const Profile& profile);

  StepTasks step;
  double time_us = 0;
  double excess_bytes = 0;
  std::vector<double> peak_bytes;  ///< By device.

  /// Fitting comes first, and then speed.
  bool better_than(const Price& other) const {
    return std::pair(excess_bytes, time_us) < std::pair(other.excess_bytes, other.time_us);
  }
};

/// The time, the memory and what takes them, and what was assumed. `price` is of the report's
/// model.
void add_price(Report& report, const Price& price, const Profile& profile);

}  // namespace placelab
