// Internal. What work on the host takes from a GPU's memory, and what a GPU takes from it.
#pragma once

#include "tools/analysis/grouped.h"
#include "tools/analysis/placed_model.h"

namespace placelab::rules {

/// Whether it is more than a shape, or a batch's labels, could be.
bool is_large(const TensorType& type);

struct Traffic {
  int in = 0;
  int out = 0;
  bool large = false;
  bool known = true;
  double bytes = 0;

  /// A sentence.
  std::string text() const;
};

/// For each group of nodes.
std::vector<Traffic> traffic_of(const PlacedModel& model, const std::vector<Nodes>& groups);

}  // namespace placelab::rules
