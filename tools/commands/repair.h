// Internal.
#pragma once

#include <optional>

#include "tools/analysis/placed_model.h"

namespace placelab {

/// Edits with which the model is placed, and has no dangling colocation; nothing if there are none.
/// It tries changing requests and cutting links, takes back what is not needed for as long as that
/// is quick, and keeps the smaller set. That is few, but not proved the fewest. Deterministic.
std::optional<Edits> find_repair(const ModelFile& file, const PlacedModel& unedited);

}  // namespace placelab
