// Internal.
#pragma once

#include "tools/analysis/placed_model.h"

namespace placelab {

/// Requests with which TensorFlow's placer puts each flat node on its `wanted` device, as far as a
/// file can say that; kNoDevice is for anywhere. The model is placed with them, and they are few:
/// a node that follows another by itself gets none. `before` is the file as it is, and is placed.
Edits requests_for(const ModelFile& file, const PlacedModel& before,
                   const std::vector<DeviceId>& wanted);

}  // namespace placelab
