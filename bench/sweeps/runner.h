#pragma once

#include <optional>

#include "bench/sweeps/points.h"

namespace placelab::bench {

struct Options {
  bool full = false;
  bool on_virtual_gpu = false;
  std::int64_t max_size = INT64_MAX;
  std::vector<std::string> machines = {"t4", "a100", "h100"};
  std::string host;  ///< This machine's calibrated profile, or empty.
};

/// Runs sweeps, with progress on standard output. `options` must outlive it.
class Runner {
 public:
  explicit Runner(const Options& options);

  /// The sweep as a result file has it. A point that fails is kept as failed, and the rest go on.
  Json run(const Sweep& sweep);

  /// The strategies' sweeps, in scaling.cc.
  Json run_all_reduce();
  Json run_training();

  int failures() const { return failures_; }
  /// From now on it prints only failures, and may leave modelled times out.
  void only_measure() { is_first_round_ = false; }

 private:
  struct Case {
    Json point;
    const GraphBuilder& graph;
    const Workload& workload;
  };

  void add(Json point, const Json& mode, const std::string& series, const char* source,
           const Json& figures);
  void measure_cpu(const Case& at, const Mode& mode, bool is_baseline);
  void measure_gpu(const Case& at, const Mode& mode, const std::string& series, Policy policy);
  void model(const Case& at, const Mode& mode, const std::string& series, const Card& card,
             int gpus, Policy policy);
  void compare_devices(const Case& at, const Sweep& sweep);
  void compare_policies(const Case& at, const Mode& mode);

  const Options& options_;
  Effort effort_;
  Devices cpu_;
  Devices gpu_;
  std::optional<Card> host_;
  std::vector<Card> cards_;
  Json points_;
  bool is_first_round_ = true;
  int failures_ = 0;
};

}  // namespace placelab::bench
