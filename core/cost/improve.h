// Internal. The cost policy.
#pragma once

#include <map>
#include <vector>

#include "core/cost/estimate.h"
#include "core/cost/step_tasks.h"

namespace placelab {

struct CostOptions {
  Assumptions assumptions;
  /// In the order of the feeds. If empty, the graph's own shapes are used.
  std::vector<Shape> feed_shapes;
  /// By device. If empty, the profile's.
  std::vector<double> capacity_bytes;
  /// Whether a node may leave the device that it asked for.
  bool override = false;
  /// Flat nodes that must be on these devices, if kernels and requests allow it at all.
  std::map<NodeId, DeviceId> pinned;
};

struct Improvement {
  Placement placement;
  StepEstimate estimate;
};

/// Prices `plan` as it is placed.
StepEstimate estimate(const Placement& placement, const Plan& plan, const Card& card,
                      const CostOptions& options);

/// The placement with the shortest step that the search finds within memory, or else the one that
/// lacks the least. `plan` is of `placement`, and needs making anew for the result. Groups move
/// whole, and only to devices with kernels for all members. Pure.
Improvement improve(const Placement& placement, const Plan& plan, const Card& card,
                    const CostOptions& options);

}  // namespace placelab
