// Internal.
#pragma once

#include <map>
#include <string>

#include "core/cost/improve.h"
#include "core/runtime/devices.h"
#include "core/runtime/resources.h"

namespace placelab {

/// A session's use of the cost model. Each step is placed by itself, but for the variables: one is
/// free to move until a step reads or updates it, and stays on that step's device from then on. So
/// an initializer does not decide where a model lives. Not thread-safe.
class CostPlanner {
 public:
  /// `resources` must outlive it. `options` gives `override`, `fuse` and the loops' trips.
  CostPlanner(Card card, CostOptions options, Devices devices, Resources& resources)
      : card_(std::move(card)),
        options_(std::move(options)),
        devices_(std::move(devices)),
        resources_(resources) {}

  StepEstimate estimate(const Placement& placement, const Plan& plan,
                        std::vector<Shape> feed_shapes) const;
  /// If nothing fits, it takes the variables that are still free to move to the host, and tries
  /// again. Then it throws ResourceExhausted, saying how much is missing.
  Improvement improve(const Placement& placement, const Plan& plan,
                      const std::vector<Shape>& feed_shapes);

  /// Where each variable's value is, and its size. A plan holds only while this stays the same.
  using Holdings = std::vector<std::pair<const Memory*, std::int64_t>>;
  Holdings holdings() const;

  /// Fixes the variables that `plan` uses where `placement` has them. True if any is new there,
  /// which outdates every earlier plan.
  bool settle(const Placement& placement, const Plan& plan);
  /// Takes each fixed variable's value to its device.
  void move_variables();

  /// Before another step than the last: evicts the other steps' constants, if they may be in its
  /// way.
  void make_room(const StepEstimate& step);

 private:
  void move(const std::string& origin, DeviceId device);
  CostOptions options_for(const Placement& placement, const Plan& plan,
                          std::vector<Shape> feed_shapes) const;

  Card card_;
  CostOptions options_;
  Devices devices_;
  Resources& resources_;
  std::vector<std::shared_ptr<VariableState>> variables_;  // As of the last improve().
  std::map<std::string, DeviceId> homes_;                  // By the handle's origin.
};

}  // namespace placelab
