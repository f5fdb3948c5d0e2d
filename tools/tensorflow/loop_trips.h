// Internal.
#pragma once

#include "core/ops/inference.h"

namespace placelab {

/// The LoopCounter for loops that compare a counter with a limit, as TensorFlow's own do.
void count_loop(const InferredBody& condition, const InferredBody& body,
                const std::vector<records::Fact>& initial, std::vector<records::Fact>& last,
                Expansion& loop);

}  // namespace placelab
