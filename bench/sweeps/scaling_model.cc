#include "bench/sweeps/scaling_model.h"

#include "bench/sweeps/points.h"
#include "bench/sweeps/strategy_workloads.h"

namespace placelab::bench {

// NVLink's rate is microsoft/vidur's, measured at 64 MiB. The networks' figures are assumed.
std::vector<Fabric> fabrics(const Profile& a100) {
  return {{"PCIe", a100.link.latency_us, a100.link.peer_gb_per_s, false},
          {"NVLink", a100.link.latency_us, 228, false},
          {"25 Gb Ethernet", 25, 3, true},
          {"200 Gb InfiniBand", 2, 24, true}};
}

double all_reduce_us(const Profile& profile, const Fabric& fabric, int members, double bytes) {
  if (members == 1) return 0;
  const double ring_us =
      2 * (members - 1) * (fabric.latency_us + bytes / members / (1e3 * fabric.gb_per_s));
  const LinkProfile& link = profile.link;
  const auto copy_us = [&](double gb_per_s) {
    return link.latency_us + bytes / (1e3 * std::min(gb_per_s, link.staging_gb_per_s));
  };
  return ring_us + (fabric.through_host
                        ? copy_us(link.download_gb_per_s) + copy_us(link.upload_gb_per_s)
                        : 0);
}

double training_step_us(const Profile& profile, const Fabric& fabric, int members,
                        std::int64_t batch) {
  const scenarios::Network network = sweep_network(batch);
  const std::int64_t rows = (batch + members - 1) / members;
  GraphBuilder g;
  std::vector<Variable> weights;
  double bytes = 0;
  for (const Tensor& weight : network.initial_weights()) {
    weights.push_back(g.variable(g.placeholder(weight.dtype(), weight.shape())));
    bytes += static_cast<double>(weight.bytes());
  }
  const Output x = g.placeholder(DType::float32, {rows, network.inputs});
  const Output y = g.placeholder(DType::float32, {rows, network.outputs});
  const Outputs gradients = network.gradients(g, network.read(g, weights), x, y);
  const Scope updated = g.after(network.descend(g, weights, gradients));
  const Workload step{g.identity(gradients.back()), {}, {{x}, {y}}};
  return modelled_us(g, step, profile, 1, {"", false, true}, Policy::tensorflow) +
         all_reduce_us(profile, fabric, members, bytes);
}

}  // namespace placelab::bench
