// The sweeps of the strategies: a part of Runner.
#include "bench/sweeps/runner.h"
#include "bench/sweeps/strategy_workloads.h"
#include "core/cost/all_reduce.h"
#include "kernels/cpu/parallel.h"
#include "scenarios/harness/training.h"

namespace placelab::bench {
namespace {

using std::int64_t;

constexpr const char* kOneMachine = "one machine";
constexpr const char* kWorkers = "workers";

struct Fabric : Ring {
  std::string name;
};

// The networks' figures are assumed.
std::vector<Fabric> fabrics(const Card& card) {
  return {{{card.link.peer_gb_per_s}, "PCIe"},
          {{card.ring_gb_per_s}, "NVLink"},
          {{.gb_per_s = 3, .hop_us = 25, .through_host = true}, "25 Gb Ethernet"},
          {{.gb_per_s = 24, .through_host = true}, "200 Gb InfiniBand"}};
}

// The largest part of the batch on one GPU, and then the all-reduce.
double training_step_us(const Card& card, const Ring& ring, int members, int64_t batch) {
  const scenarios::Network network = sweep_network(batch);
  const int64_t rows = (batch + members - 1) / members;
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
  return modelled_us(g, step, card, 1, {"", false, true}, Policy::tensorflow) +
         all_reduce_us({bytes}, members, card, ring);
}

Json timed(const std::vector<double>& samples) {
  return {{"time_us", median(samples)}, {"samples_us", samples}};
}
Json priced(double time_us, const Card& card) {
  return {{"time_us", time_us}, {"profile", card.name}};
}

Json measured_on(const Devices& devices,
                 const std::function<std::function<void()>(Strategy&)>& prepare,
                 Effort effort) try {
  Strategy strategy(devices);
  return timed(time_us(prepare(strategy), effort));
} catch (const std::exception& error) {
  return {{"error", error.what()}};
}

// An entry for each size. If the job fails, each has its error.
Json measured_by_workers(int workers, const char* task, const std::vector<int64_t>& sizes,
                         Effort effort) try {
  std::vector<std::string> arguments = {task, fmt::format("--repetitions={}", effort.repetitions),
                                        fmt::format("--seconds={}", effort.seconds_each)};
  for (const int64_t size : sizes) arguments.push_back(std::to_string(size));
  return scenarios::run_workers(workers, arguments);
} catch (const std::exception& error) {
  Json failures = Json::array();
  for (const int64_t size : sizes) failures.push_back({{"x", size}, {"error", error.what()}});
  return failures;
}

Json figures_of(const Json& entry, const char* samples) {
  return entry.contains("error") ? Json{{"error", entry["error"]}} : timed(entry[samples]);
}

std::string about_this_machine() {
  return fmt::format(
      "This machine has {} threads, so more replicas than that only take turns.{}", thread_count(),
      scenarios::has_mpi() ? "" : " This build has no MPI, so no workers were measured.");
}

}  // namespace

Json Runner::run_all_reduce() {
  if (is_first_round_) fmt::print("all_reduce\n");
  points_ = Json::array();
  const Card a100 = session_card("a100", options_.host);
  const int cards = local_devices().size() - 1;
  std::vector<int64_t> sizes;
  for (int64_t bytes = 16; bytes <= std::min<int64_t>(64 << 20, options_.max_size);
       bytes *= options_.full ? 2 : 4)
    sizes.push_back(bytes);
  for (const int64_t bytes : sizes) {
    const Json point = {{"variant", "float32"}, {"x", bytes}};
    const auto prepare = [&](Strategy& strategy) { return checked_all_reduce(strategy, bytes); };
    add(point, kOneMachine, "2 CPU replicas", "measured",
        measured_on(local_devices({.cpus = 2, .cuda_gpus = 0}), prepare, effort_));
    if (cards > 1)
      add(point, kOneMachine, fmt::format("{} cards", cards), "measured",
          measured_on(local_devices(), prepare, effort_));
    for (const Fabric& fabric : fabrics(a100)) {
      const int members = fabric.through_host ? 64 : 8;
      add(point, fabric.through_host ? kWorkers : kOneMachine,
          fmt::format("{} A100s, {}", members, fabric.name), "modelled",
          priced(all_reduce_us({static_cast<double>(bytes)}, members, a100, fabric), a100));
    }
  }
  for (const Json& entry : scenarios::has_mpi() && !sizes.empty()
                               ? measured_by_workers(2, "all-reduce", sizes, effort_)
                               : Json::array()) {
    const Json point = {{"variant", "float32"}, {"x", entry["x"]}};
    add(point, kWorkers, "2 workers here", "measured", figures_of(entry, "samples_us"));
    add(point, kWorkers, "the same by a bare MPI_Allreduce", "measured",
        figures_of(entry, "bare_us"));
  }
  return {{"name", "all_reduce"},
          {"title", "All-reduce"},
          {"note",
           "A run() that only sums one tensor over the replicas. The model is a ring; the rates of "
           "PCIe between "
           "cards and of both networks are assumed. " +
               about_this_machine()},
          {"x_label", "bytes"},
          {"points", points_}};
}

Json Runner::run_training() {
  if (is_first_round_) fmt::print("training\n");
  points_ = Json::array();
  const Card a100 = session_card("a100", options_.host);
  const int cards = local_devices().size() - 1;
  const auto point = [](int64_t batch, int replicas) {
    return Json{{"variant", fmt::format("batch of {}", batch)}, {"x", replicas}};
  };
  std::vector<int64_t> measured_batches;
  for (const int64_t batch : {32, 1024, 32768}) {
    if (batch > options_.max_size) continue;
    const auto prepare = [&](Strategy& strategy) { return checked_step(strategy, batch); };
    if (batch <= 1024 || options_.full) {  // The largest takes a CPU a second a step.
      measured_batches.push_back(batch);
      for (int cpus = 1; cpus <= 4; ++cpus) {
        add(point(batch, cpus), kOneMachine, "CPU replicas", "measured",
            measured_on(local_devices({.cpus = cpus, .cuda_gpus = 0}), prepare, effort_));
      }
    }
    for (int gpus = 1; gpus <= cards; ++gpus) {
      add(point(batch, gpus), kOneMachine, "cards", "measured",
          measured_on(local_devices({.cuda_gpus = gpus}), prepare, effort_));
    }
    for (const Fabric& fabric : fabrics(a100)) {
      for (int members = 1; members <= (fabric.through_host ? 64 : 8);
           members += fabric.through_host ? members : 1) {
        add(point(batch, members), fabric.through_host ? kWorkers : kOneMachine,
            "A100s, " + fabric.name, "modelled",
            priced(training_step_us(a100, fabric, members, batch), a100));
      }
    }
  }
  for (const int workers : {1, 2, 4}) {
    if (!scenarios::has_mpi() || measured_batches.empty()) break;
    for (const Json& entry : measured_by_workers(workers, "step", measured_batches, effort_)) {
      add(point(entry["x"], workers), kWorkers, "CPU workers here", "measured",
          figures_of(entry, "samples_us"));
    }
  }
  return {{"name", "training"},
          {"title", "A training step, by replicas and batch size"},
          {"note",
           "One SGD step of a two-layer network with a million weights, on a global batch from the "
           "host. More "
           "devices stop paying where the all-reduce grows by more than each part shrinks; ◆ marks "
           "the fastest. " +
               about_this_machine()},
          {"x_label", "replicas"},
          {"points", points_}};
}

}  // namespace placelab::bench
