#include "scenarios/harness/faults.h"

#include "kernels/cpu/cpu_device.h"
#include "kernels/gpu/gpu_device.h"
#include "kernels/gpu/virtual/virtual_driver.h"
#include "kernels/registry.h"

namespace placelab::scenarios {
namespace {

constexpr int kGpus = 3;
constexpr unsigned kShuffles = 8;

using Values = std::vector<std::vector<double>>;

Devices faulty_devices(const std::shared_ptr<Faults>& faults) {
  std::vector<std::shared_ptr<Device>> devices = {make_cpu_device(0)};
  for (int id = 0; id < kGpus; ++id)
    devices.push_back(make_gpu_device(id, make_virtual_driver(1 << 30, faults), {}));
  return {std::move(devices), runtime_kernels()};
}

// A copy of a step's graph, with a read of each variable.
struct Step {
  Step(const Outputs& original, const Feeds& fed) : g(*original.at(0).graph()) {
    const Outputs nodes = g.nodes();
    const auto own = [&](const Output& output) {
      return Output(std::shared_ptr<const Graph>(g.shared(), &g.shared()->graph),
                    output.endpoint());
    };
    for (const Output& fetch : original) fetches.push_back(own(fetch));
    for (const auto& [tensor, value] : fed) feeds.push_back({own(tensor), value.to_host()});
    for (const Output& node : nodes) {
      if (node.op() != "AssignVariableOp" || !node.name().ends_with("/Assign")) continue;
      const Graph& graph = g.shared()->graph;
      const Endpoint handle = graph[node.endpoint().node].inputs[0];
      initializers.push_back(node);
      Node read{.name = node.name() + "/check",
                .op = Symbol("ReadVariableOp"),
                .inputs = {handle},
                .attrs = graph[handle.node].attrs,
                .outputs = {{graph[handle.node].attrs.get<DType>("dtype")}}};
      reads.push_back(g.find(graph[g.shared()->graph.add(std::move(read))].name));
    }
  }

  GraphBuilder g;
  Outputs fetches;
  Feeds feeds;
  Outputs initializers;
  Outputs reads;
};

Values run(Session& session, const Outputs& fetches, const Feeds& feeds = {}) {
  Values values;
  for (const Tensor& tensor : session.run(fetches, feeds))
    values.push_back(tensor.has_value() ? tensor.to_doubles() : std::vector<double>());
  return values;
}

}  // namespace

void try_faults(const Outputs& fetches, const Feeds& feeds, int limit, FaultTally& tally) {
  const Step step(fetches, feeds);
  const auto start = [&](const Devices& devices) {
    Session session(step.g, devices, {.soft_placement = true});
    run(session, step.initializers, step.feeds);
    return session;
  };
  const auto counter = std::make_shared<Faults>();
  Session reference = start(faulty_devices(counter));
  const Values before = run(reference, step.reads);
  const std::int64_t first = counter->calls;
  const Values expected = run(reference, step.fetches, step.feeds);
  const std::int64_t calls = counter->calls - first;
  const Values after = run(reference, step.reads);
  run(reference, step.initializers, step.feeds);
  const bool repeats =
      run(reference, step.fetches, step.feeds) == expected;  // Not with random ops.

  const auto check = [&](bool holds, std::string_view what, std::string_view when) {
    if (!holds)
      tally.failures.push_back(
          fmt::format("'{}', {}: expected that {}", fetches[0].name(), when, what));
  };
  for (std::int64_t call = 0; call < std::min<std::int64_t>(calls, limit);
       ++call, ++tally.injected) {
    const std::string when = fmt::format("with call {} failing", call);
    const auto faults = std::make_shared<Faults>();
    const Devices devices = faulty_devices(faults);
    {
      Session session = start(devices);
      run(session, step.reads);
      faults->fail_at = faults->calls + call;
      try {
        run(session, step.fetches, step.feeds);
        check(false, "the step fails", when);
      } catch (const Error& error) {
        check(std::string_view(error.what()).find("as was asked for") != std::string_view::npos,
              fmt::format("the error is the fault, not: {}", error.what()), when);
      }
      const Values now = run(session, step.reads);
      for (size_t i = 0; i < now.size(); ++i)
        check(now[i] == before[i] || now[i] == after[i], "no variable is half written", when);
      run(session, step.initializers, step.feeds);
      check(run(session, step.fetches, step.feeds) == expected || !repeats, "the next run is right",
            when);
    }
    for (int id = 1; id <= kGpus; ++id)
      check(devices[id].memory().usage().in_use_bytes == 0, "nothing leaks", when);
  }
  for (unsigned seed = 1; seed <= kShuffles; ++seed, ++tally.shuffled) {
    const auto faults = std::make_shared<Faults>();
    faults->shuffle_seed = seed;
    Session session = start(faulty_devices(faults));
    check(run(session, step.fetches, step.feeds) == expected, "the result is the same",
          fmt::format("with streams shuffled by seed {}", seed));
  }
}

}  // namespace placelab::scenarios
