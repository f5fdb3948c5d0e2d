#include "core/explain/price.h"

namespace placelab {

Profile choose_profile(const ModelOptions& options) {
  return load_profile(options.machine.empty() ? "t4" : options.machine, options.host);
}

std::optional<Profile> asked_profile(const ModelOptions& options) {
  if (options.machine.empty() && options.host.empty()) return std::nullopt;
  return choose_profile(options);
}

PricedStep price_step(const Analysis& analysis, const Profile& profile) {
  const std::optional<int> trips = analysis.options.loop_trips;
  StepTasks step = step_tasks(analysis.placement, analysis.plan, profile,
                              {.loop_trips = trips.value_or(kDefaultLoopTrips),
                               .counted_trips = !trips,
                               .as_written = true});
  return {Simulator(step.graph).price(step.placed), std::move(step)};
}

}  // namespace placelab
