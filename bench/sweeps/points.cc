#include "bench/sweeps/points.h"

#include "core/cost/improve.h"
#include "kernels/registry.h"

namespace placelab::bench {
namespace {

constexpr DeviceId kGpu = 1;

// Tracing slows a step, so the GPU's own time comes from other runs than the wall clock's.
double device_us(Session& session, const Workload& workload, const Feeds& feeds, RunOptions options,
                 int runs) {
  Trace trace;
  options.trace = &trace;
  std::vector<double> totals(runs);
  for (double& total : totals) {
    session.eval(workload.fetch, feeds, options);
    for (const Trace::Op& op : trace.ops) total += op.launches > 0 ? op.duration_us : 0;
  }
  return median(totals);
}

}  // namespace

Json measured(const GraphBuilder& graph, const Workload& workload, const Devices& devices,
              const Mode& mode, SessionOptions placing, Effort effort) try {
  const bool gpu = devices.size() > kGpu;
  placing.soft_placement = true;  // So that the same graph runs with no GPU.
  placing.loop_trips = workload.assumptions.loop_trips;
  Session session(graph, devices, placing);
  Feeds feeds = workload.host_feeds;
  for (const auto& [tensor, value] : workload.feeds) {
    feeds.push_back({tensor, gpu && mode.feeds_on_gpu ? value.to(devices.memory(kGpu)) : value});
  }
  const Outputs fetches = {workload.fetch};
  const RunOptions options{.fetch_to_host = mode.fetch_to_host};
  check_answer(workload, session.run(fetches, feeds, options)[0]);
  const std::vector<double> samples =
      time_us([&] { session.run(fetches, feeds, options); }, effort);
  Json point = {{"time_us", median(samples)}, {"samples_us", samples}};
  if (gpu) point["device_us"] = device_us(session, workload, feeds, options, 5);
  return point;
} catch (const Error& error) {
  return {{"error", error.what()}};
}

double modelled_us(const GraphBuilder& graph, const Workload& workload, const Card& card, int gpus,
                   const Mode& mode, Policy policy) {
  PlanRequest request{.fetches = {workload.fetch.endpoint()}, .fetch_to_host = mode.fetch_to_host};
  for (const Feed& feed : workload.host_feeds) request.feeds.push_back({feed.tensor.endpoint()});
  for (const Feed& feed : workload.feeds) {
    request.feeds.push_back(
        {feed.tensor.endpoint(), gpus > 0 && mode.feeds_on_gpu ? kGpu : kHostMemory});
  }
  const Graph& nodes = graph.shared()->graph;
  const Placement placement =
      place(nodes, Target::local(1, gpus, runtime_kernels().catalog()), {.soft = true});
  placement.require_placed();
  const Plan plan = make_plan(placement, request);
  CostOptions options{workload.assumptions};
  options.assumptions.fuse = SessionOptions().fuse;
  return policy == Policy::cost ? improve(placement, plan, card, options).estimate.time_us
                                : estimate(placement, plan, card, options).time_us;
}

}  // namespace placelab::bench
