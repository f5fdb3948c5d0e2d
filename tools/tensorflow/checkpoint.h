// Internal. A checkpoint's `prefix` is its path without ".index". Failures throw, naming the file
// and the cause.
#pragma once

#include <map>
#include <set>
#include <string>

#include "core/graph/tensor.h"

namespace placelab {

/// Of the `wanted` keys, those that the checkpoint has, whole or in slices, in a type that a Tensor
/// holds. Every checksum in it is checked, wanted or not, but for those of variants.
std::map<std::string, Tensor> read_checkpoint(const std::string& prefix,
                                              const std::set<std::string>& wanted);

/// The key of each variable, by its number among TensorFlow 2's objects. Empty for TensorFlow 1.
std::map<int, std::string> read_object_keys(const std::string& prefix);

}  // namespace placelab
