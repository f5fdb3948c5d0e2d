#include "bench/sweeps/timer.h"

#include <benchmark/benchmark.h>

#include <algorithm>

namespace placelab::bench {
namespace {

class Collector final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type == Run::RT_Iteration) samples.push_back(run.GetAdjustedRealTime());
    }
  }

  std::vector<double> samples;
};

}  // namespace

// One benchmark at a time, so that only one size's tensors are in memory.
std::vector<double> time_us(const std::function<void()>& step, Effort effort) {
  std::exception_ptr failure;
  const auto body = [&](benchmark::State& state) {
    try {
      while (state.KeepRunning()) step();
    } catch (...) {
      failure = std::current_exception();
      state.SkipWithError("the step failed");
    }
  };
  benchmark::RegisterBenchmark("step", body)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond)
      ->Repetitions(effort.repetitions)
      ->MinTime(effort.seconds_each);
  Collector collector;
  benchmark::RunSpecifiedBenchmarks(&collector, "step");
  benchmark::ClearRegisteredBenchmarks();
  if (failure) std::rethrow_exception(failure);
  return collector.samples;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace placelab::bench
