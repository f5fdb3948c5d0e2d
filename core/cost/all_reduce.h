// Internal. What it costs to keep the replicas of a training step equal.
#pragma once

#include "core/cost/card.h"

namespace placelab {

struct Gradients {
  double dense_bytes = 0;
  double row_bytes = 0;  ///< Of tables that are only looked up in: the rows of one replica's batch.
};

/// What joins the replicas.
struct Ring {
  double gb_per_s;
  double hop_us = 10;         ///< Assumed.
  bool through_host = false;  ///< Between workers, the data goes by way of host memory.
};

/// One ring all-reduce after the backward pass, as MirroredStrategy does it by default.
double all_reduce_us(const Gradients& gradients, int replicas, const Card& card, const Ring& ring);

}  // namespace placelab
