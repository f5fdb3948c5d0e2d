#include "core/cost/all_reduce.h"

#include <algorithm>

namespace placelab {

double all_reduce_us(const Gradients& gradients, int replicas, const Card& card, const Ring& ring) {
  const auto [dense_bytes, row_bytes] = gradients;
  if (replicas == 1 || dense_bytes + row_bytes == 0) return 0;
  // Each card sends all but its own part twice: to be summed, and as the sum. Rows are only
  // gathered.
  const double hops = replicas - 1;
  const double sent_bytes = 2 * dense_bytes * hops / replicas + row_bytes * hops;
  // The gradients are packed into one tensor, and unpacked again.
  const double packing_us = 4 * dense_bytes / (1e3 * card.gpu->gb_per_s);
  double time_us = 2 * hops * ring.hop_us + sent_bytes / (1e3 * ring.gb_per_s) + packing_us;
  if (!ring.through_host) return time_us;
  const LinkProfile& link = card.link;
  for (const double gb_per_s : {link.download_gb_per_s, link.upload_gb_per_s}) {
    time_us += link.latency_us +
               (dense_bytes + row_bytes) / (1e3 * std::min(gb_per_s, link.staging_gb_per_s));
  }
  return time_us;
}

}  // namespace placelab
