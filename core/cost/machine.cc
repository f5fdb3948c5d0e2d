#include "core/cost/machine.h"

namespace placelab {
namespace {

// A copy to or from the host passes through pinned chunks, as in GpuQueue.
Link host_link(const LinkProfile& link, double gb_per_s, int gpu, bool from_gpu) {
  const auto [slower, faster] = std::minmax(gb_per_s, link.staging_gb_per_s);
  return {link.latency_us, 1e3 * slower, 8 << 20, 1e3 * faster, gpu, true, from_gpu};
}

}  // namespace

Machine make_machine(const Target& target, const Profile& profile) {
  if (target.size() > kMaxProcessors)
    reject("the cost model takes at most {} devices", kMaxProcessors);
  Machine machine{
      .host_dispatches = true, .step_us = profile.cpu.step_us, .wait_us = profile.link.latency_us};
  const LinkProfile& link = profile.link;
  for (DeviceId from = 0; from < target.size(); ++from) {
    if (target.is_cpu(from)) {
      machine.processors.push_back({0, 1e9 * profile.cpu.capacity_gb});
    } else if (profile.gpu) {
      machine.processors.push_back({from, 1e9 * profile.gpu->capacity_gb});
    } else {
      reject(
          "the profile '{}' has no GPU, so it cannot price {}. Use one of {}, with this one as the "
          "host.",
          profile.name, target.brief(from), join(builtin_profiles()));
    }
    for (DeviceId to = 0; to < target.size(); ++to) {
      machine.links.push_back(target.is_cpu(from) ? host_link(link, link.upload_gb_per_s, to, false)
                              : target.is_cpu(to)
                                  ? host_link(link, link.download_gb_per_s, from, true)
                                  : Link{.latency_us = link.latency_us,
                                         .bytes_per_us = 1e3 * link.peer_gb_per_s,
                                         .channel = to,
                                         .holds_source = true});
    }
  }
  return machine;
}

}  // namespace placelab
