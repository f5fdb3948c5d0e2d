// Modelled times for data-parallel training on A100s.
#pragma once

#include <string>

#include "core/cost/profile.h"

namespace placelab::bench {

/// What joins the replicas.
struct Fabric {
  std::string name;
  double latency_us;  ///< Of one hop.
  double gb_per_s;
  bool through_host;  ///< Between workers, each with one GPU: the data goes by way of host memory.
};

/// PCIe and NVLink within a machine; Ethernet and InfiniBand between machines.
std::vector<Fabric> fabrics(const Profile& a100);

/// A ring: each member sends 2(n - 1) parts, each an nth of the data.
double all_reduce_us(const Profile& profile, const Fabric& fabric, int members, double bytes);

/// The simulator's time for the largest part of the batch on one GPU, and then the all-reduce.
double training_step_us(const Profile& profile, const Fabric& fabric, int members,
                        std::int64_t batch);

}  // namespace placelab::bench
