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

Devices faulty_devices(const std::shared_ptr<Faults>& faults, int cpus = 1, int gpus = kGpus) {
  std::vector<std::shared_ptr<Device>> devices;
  for (int id = 0; id < cpus; ++id) devices.push_back(make_cpu_device(id));
  for (int id = 0; id < gpus; ++id)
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
                .op = OpType("ReadVariableOp"),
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

Values values_of(const std::vector<Tensor>& tensors) {
  Values values;
  for (const Tensor& tensor : tensors)
    values.push_back(tensor.has_value() ? tensor.to_doubles() : std::vector<double>());
  return values;
}

// One run of a step that is set to go wrong, and what must hold after it.
struct Attempt {
  void check(bool holds, std::string_view what) const {
    if (!holds) tally.failures.push_back(fmt::format("{}: expected that {}", title, what));
  }

  void check_fails(Faults& faults, std::int64_t call, const std::function<void()>& step) const {
    ++tally.injected;
    faults.fail_at = faults.calls + call;
    try {
      step();
      check(false, "the step fails");
    } catch (const Error& error) {
      check(std::string_view(error.what()).find("as was asked for") != std::string_view::npos,
            fmt::format("the error is the fault, not: {}", error.what()));
    }
  }

  void check_no_leak(const Devices& devices) const {
    for (int id = 0; id < devices.size(); ++id) {
      const Memory& memory = devices[id].memory();
      check(&memory == &Memory::host() || memory.usage().in_use_bytes == 0, "nothing leaks");
    }
  }

  FaultTally& tally;
  std::string title;
};

void try_session_step(const Step& step, std::int64_t limit, FaultTally& tally) {
  const auto run = [&](Session& session, const Outputs& fetches) {
    return values_of(session.run(fetches, step.feeds));
  };
  const auto start = [&](const Devices& devices) {
    Session session(step.g, devices, {.soft_placement = true});
    run(session, step.initializers);
    run(session, step.reads);
    return session;
  };
  const auto counter = std::make_shared<Faults>();
  Session reference = start(faulty_devices(counter));
  const Values before = run(reference, step.reads);
  const std::int64_t first = counter->calls;
  const Values expected = run(reference, step.fetches);
  const std::int64_t calls = counter->calls - first;
  const Values after = run(reference, step.reads);
  run(reference, step.initializers);
  const bool repeats = run(reference, step.fetches) == expected;  // Not with random ops.

  const std::string name = step.fetches[0].name();
  ++tally.steps;
  for (std::int64_t call = 0; call < std::min(calls, limit); ++call) {
    const Attempt attempt{tally, fmt::format("'{}', with call {} failing", name, call)};
    const auto faults = std::make_shared<Faults>();
    const Devices devices = faulty_devices(faults);
    {
      Session session = start(devices);
      attempt.check_fails(*faults, call, [&] { run(session, step.fetches); });
      const Values now = run(session, step.reads);
      for (size_t i = 0; i < now.size(); ++i)
        attempt.check(now[i] == before[i] || now[i] == after[i], "no variable is half written");
      run(session, step.initializers);
      attempt.check(run(session, step.fetches) == expected || !repeats, "the next run is right");
    }
    attempt.check_no_leak(devices);
  }
  for (unsigned seed = 1; seed <= kShuffles; ++seed, ++tally.shuffled) {
    const auto faults = std::make_shared<Faults>();
    faults->shuffle_seed = seed;
    Session session = start(faulty_devices(faults));
    Attempt{tally, fmt::format("'{}', with streams shuffled by seed {}", name, seed)}.check(
        run(session, step.fetches) == expected, "the result is the same");
  }
}

// An eager step cannot be copied as a graph can, so its scenario is played again up to it. `action`
// then takes the step's place, and the scenario ends. Returns the devices that it used.
std::vector<Devices> replay(const Registration& entry, int index, unsigned shuffle_seed,
                            const std::function<void(Faults&, const EagerStep&)>& action) {
  struct Reached {};
  const auto faults = std::make_shared<Faults>();
  faults->shuffle_seed = shuffle_seed;
  std::vector<Devices> used;
  Scenario scenario(false, "");
  scenario.hooks.devices = [&](int cpus, int gpus) {
    return used.emplace_back(faulty_devices(faults, cpus, gpus));
  };
  scenario.hooks.before_eager_step = [&](const EagerStep& step) {
    if (index-- > 0) return;
    action(*faults, step);
    throw Reached();
  };
  try {
    entry.body(scenario);
  } catch (const Reached&) {
    return used;
  }
  throw Error(ErrorCode::internal, "{} took other steps when it was played again", entry.name);
}

void try_eager_step(const Registration& entry, int index, std::int64_t limit, FaultTally& tally) {
  Values expected;
  std::int64_t calls = 0;
  bool repeats = false;
  replay(entry, index, 0, [&](Faults& faults, const EagerStep& step) {
    const std::int64_t first = faults.calls;
    expected = values_of(step());
    calls = faults.calls - first;
    repeats = values_of(step()) == expected;
  });

  ++tally.steps;
  for (std::int64_t call = 0; call < std::min(calls, limit); ++call) {
    const Attempt attempt{tally, fmt::format("eager step {}, with call {} failing", index, call)};
    const auto fail = [&](Faults& faults, const EagerStep& step) {
      attempt.check_fails(faults, call, step);
      attempt.check(values_of(step()) == expected || !repeats, "the next run is right");
    };
    for (const Devices& devices : replay(entry, index, 0, fail)) attempt.check_no_leak(devices);
  }
  for (unsigned seed = 1; seed <= kShuffles; ++seed, ++tally.shuffled) {
    const Attempt attempt{tally, fmt::format("eager step {}, with seed {}", index, seed)};
    replay(entry, index, seed, [&](Faults&, const EagerStep& step) {
      attempt.check(values_of(step()) == expected, "the result is the same");
    });
  }
}

}  // namespace

FaultTally try_faults(const Registration& entry, std::int64_t limit) {
  FaultTally tally;
  int eager_steps = 0;
  Scenario scenario(false, "");
  scenario.hooks.after_session_step = [&](const Outputs& fetches, const Feeds& feeds) {
    try_session_step(Step(fetches, feeds), limit, tally);
  };
  scenario.hooks.before_eager_step = [&](const EagerStep&) { ++eager_steps; };
  entry.body(scenario);
  for (int index = 0; index < eager_steps; ++index) try_eager_step(entry, index, limit, tally);
  return tally;
}

}  // namespace placelab::scenarios
