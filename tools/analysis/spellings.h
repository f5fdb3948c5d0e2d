// Internal. Values as people type or paste them. Each function throws for a text that it cannot
// read, or that could mean two things.
#pragma once

#include <string>
#include <vector>

#include "core/graph/device_name.h"
#include "core/graph/shape.h"

namespace placelab {

/// "8,224,3", "8 224 3", "8x224x3", "[8,?]", "(None, 3)" or "TensorShape([None, 3])".
Shape typed_shape(std::string_view text);
/// What `tf.device` takes, in any case of letters; or a name that `tf.config` lists.
DeviceName typed_device(std::string_view text);
/// "float32", "tf.float32", "DT_FLOAT" or "fp32".
DType typed_dtype(std::string_view text);

/// As a share. A bare 10 could be 10% or ten times, so it takes only "10%" and "0.1".
double typed_tolerance(std::string_view text);

}  // namespace placelab
