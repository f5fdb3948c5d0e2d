// Graphs that a real TensorFlow has run on two CPUs. `scripts/parity record_failures` writes them.
#pragma once

#include "scenarios/harness/scenario.h"
#include "tools/analysis/report.h"

namespace placelab::scenarios {

struct Recorded {
  bool ran;
  std::string outcome;  ///< A sentence, with TensorFlow's error if there was one.
  Report report;        ///< placelab's, for the same devices.
};

/// Fails the scenario unless placelab foresees the outcome. Throws for an unknown name.
Recorded explain_recorded(Scenario& s, std::string_view name);

}  // namespace placelab::scenarios
