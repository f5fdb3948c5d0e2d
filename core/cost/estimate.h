#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace placelab {

/// What one step would take. Every figure is modelled, and none measured.
struct StepEstimate {
  std::string profile;
  double time_us = 0;
  /// By full device name, for each device with memory of its own. Variables and constants count.
  std::map<std::string, std::int64_t> peak_bytes;
  /// What the memories lack in all; 0 if the step fits.
  std::int64_t missing_bytes = 0;
  /// For comparison. Each is empty if it would not fit, and the second if an op has no CPU kernel.
  std::optional<double> tensorflow_time_us;
  std::optional<double> cpu_time_us;
  /// The outcome in a sentence or two.
  std::string summary;
};

/// Internal.
inline constexpr int kDefaultLoopTrips = 10;

}  // namespace placelab
