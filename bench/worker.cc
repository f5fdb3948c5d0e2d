// One process of a multi-worker job, for the scenario and the sweeps. The chief prints JSON.
#include <mpi.h>

#include <CLI/CLI.hpp>

#include "bench/sweeps/strategy_workloads.h"
#include "bench/sweeps/timer.h"
#include "mpi/mpi_workers.h"
#include "scenarios/harness/training.h"

namespace placelab::bench {
namespace {

using scenarios::Json;

// Google Benchmark would choose its count of runs on each worker apart, and they must agree.
// The kinds of work take turns, so that a drift of the machine touches all alike.
std::vector<std::vector<double>> time_together(const std::vector<std::function<void()>>& works,
                                               Effort effort) {
  const auto batch_us = [](const std::function<void()>& work, int runs) {
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = -MPI_Wtime();
    for (int i = 0; i < runs; ++i) work();
    seconds += MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return 1e6 * seconds / runs;
  };
  for (const auto& work : works) batch_us(work, 1);
  const int runs = 1 + static_cast<int>(1e6 * effort.seconds_each / batch_us(works[0], 1));
  std::vector<std::vector<double>> samples(works.size());
  for (int repetition = 0; repetition < effort.repetitions; ++repetition) {
    for (size_t i = 0; i < works.size(); ++i) samples[i].push_back(batch_us(works[i], runs));
  }
  return samples;
}

Json time_all_reduce(Strategy& strategy, std::int64_t bytes, Effort effort) {
  const auto ours = checked_all_reduce(strategy, bytes);
  // From the same allocator, so that neither has larger pages.
  const Tensor part = Tensor::filled(DType::float32, {bytes / 4}, 1);
  const Tensor sum = Tensor::filled(DType::float32, {bytes / 4}, 0);
  const auto bare = [&] {
    MPI_Allreduce(part.data(), sum.data(), static_cast<int>(sum.size()), MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
  };
  const auto samples = time_together({ours, bare}, effort);
  return {{"x", bytes},
          {"samples_us", samples[0]},
          {"bare_us", samples[1]},
          {"ratio", median(samples[0]) / median(samples[1])}};
}

int main(int argc, char** argv) {
  std::string task;
  std::vector<std::int64_t> sizes;
  Effort effort{15, 0.05};
  int replicas = 1;
  std::string gpu;
  CLI::App app("A worker. Start it with mpirun, or with mpirun-local.");
  app.add_option("task", task)
      ->required()
      ->check(CLI::IsMember({"train", "problem", "all-reduce", "step"}));
  app.add_option("sizes", sizes, "Bytes for all-reduce, and global batches for step")
      ->check(CLI::Range(4, 1 << 30));
  app.add_option("--replicas", replicas, "Logical CPUs in each worker")->check(CLI::Range(1, 64));
  app.add_option("--gpu", gpu, "Put the one replica on a GPU instead")
      ->check(CLI::IsMember({"virtual", "cuda"}));
  app.add_option("--repetitions", effort.repetitions)->check(CLI::PositiveNumber);
  app.add_option("--seconds", effort.seconds_each, "Of each repetition")
      ->check(CLI::Range(0., 60.));
  CLI11_PARSE(app, argc, argv);

  const std::shared_ptr<Workers> workers = mpi_workers();
  const Devices devices = local_devices({.cpus = replicas,
                                         .cuda_gpus = gpu == "cuda" ? 1 : 0,
                                         .virtual_gpus = gpu == "virtual" ? 1 : 0});
  Strategy strategy(devices, {gpu.empty() ? devices.names() : std::vector<std::string>(), workers});
  Json result;
  // Only the chief has the right seed, so the weights are right only if its values are broadcast.
  if (task == "train") result = scenarios::train(strategy, 10 * workers->rank());
  if (task == "problem") {
    const scenarios::Network network;
    const auto entry = [](const Tensor& t) {
      return Json{{"shape", std::vector(t.shape().begin(), t.shape().end())},
                  {"values", t.to_doubles()}};
    };
    result = {{"steps", scenarios::kTrainingSteps}, {"learning_rate", network.learning_rate}};
    for (const Tensor& tensor : network.data()) result["data"].push_back(entry(tensor));
    for (const Tensor& tensor : network.initial_weights())
      result["weights"].push_back(entry(tensor));
  }
  for (const std::int64_t size : sizes) {
    if (task == "all-reduce") result.push_back(time_all_reduce(strategy, size, effort));
    if (task == "step")
      result.push_back(
          {{"x", size}, {"samples_us", time_together({checked_step(strategy, size)}, effort)[0]}});
  }
  if (workers->rank() == 0) fmt::print("{}\n", result.dump());
  return 0;
}

}  // namespace
}  // namespace placelab::bench

int main(int argc, char** argv) try {
  return placelab::bench::main(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "worker: %s\n", error.what());
  return 1;
}
