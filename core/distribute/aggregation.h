// Internal. Every aggregation is a sum, with a step before it and a step after.
#pragma once

#include "core/distribute/strategy.h"

namespace placelab {

/// "sum", "mean" or "first replica's value".
std::string to_string(Aggregation how);

/// What replica `id` adds to the sum. Throws for a mean of other than floats.
EagerTensor contribution(Eager& eager, Aggregation how, const EagerTensor& value, int id);
/// The result, of the values' `dtype`, from the sum of `count` contributions.
EagerTensor outcome(Eager& eager, Aggregation how, const EagerTensor& sum, DType dtype,
                    double count);

}  // namespace placelab
