// Internal. What the releases of TensorFlow say of one op, together.
#pragma once

#include "tools/commands/kernel_listing.h"

namespace placelab {

/// The CUDA release from which on every one has a GPU kernel, if the newest has. `type` may be
/// empty.
std::optional<Release> gpu_since(const KernelListing::Op& op, const std::string& type = {});
/// Sentences on the versions that have a GPU kernel, for `type` unless that is empty.
std::vector<std::string> describe_history(const KernelListing::Op& op, const std::string& type);
/// Sentences on XLA's kernel and ROCm's.
std::vector<std::string> describe_back_ends(const KernelListing& listing,
                                            const KernelListing::Op& op);

}  // namespace placelab
