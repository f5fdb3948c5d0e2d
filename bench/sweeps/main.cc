// Runs the size sweeps, and writes their results for the report.
#include <CLI/CLI.hpp>

#include "bench/sweeps/points.h"
#include "core/runtime/device.h"

namespace placelab::bench {
namespace {

struct Options {
  bool full = false;
  bool on_virtual_gpu = false;
  std::int64_t max_size = INT64_MAX;
  std::vector<std::string> only;
  std::vector<std::string> machines = {"t4", "a100", "h100"};
  std::string output;
};

class Runner {
 public:
  explicit Runner(const Options& options)
      : options_(options),
        effort_(options.full ? Effort{9, 0.05} : Effort{5, 0.008}),
        cpu_(local_devices({.cuda_gpus = 0})),
        gpu_(local_devices(
            {.cuda_gpus = options.on_virtual_gpu || local_devices().size() == 1 ? 0 : 1,
             .virtual_gpus = options.on_virtual_gpu ? 1 : 0})) {
    for (const std::string& machine : options.machines) profiles_.push_back(load_profile(machine));
  }

  int failures() const { return failures_; }

  Json run(const Sweep& sweep) {
    points_ = Json::array();
    for (const std::string& variant : sweep.variants) {
      fmt::print("{:<8} {:<11}", sweep.name, variant);
      for (const std::int64_t size : sweep.sizes) {
        if (size <= options_.max_size) run(sweep, variant, size);
        fmt::print(".");
        std::fflush(stdout);
      }
      fmt::print("\n");
    }
    return {{"name", sweep.name},
            {"title", sweep.title},
            {"note", sweep.note},
            {"x_label", sweep.x_label},
            {"points", points_}};
  }

 private:
  void add(Json point, const Json& mode, const std::string& series, const char* source,
           const Json& figures) {
    point.update({{"mode", mode}, {"series", series}, {"source", source}});
    point.update(figures);
    if (point.contains("error")) {
      ++failures_;
      fmt::print("\nFAILED on {} at {}: {}\n", series, point["x"].dump(),
                 point["error"].get<std::string>());
    }
    points_.push_back(std::move(point));
  }

  // A size that fails does not end the sweep.
  void run(const Sweep& sweep, const std::string& variant, std::int64_t size) {
    const Json point = {{"variant", variant}, {"x", size}};
    try {
      GraphBuilder graph;
      compare_devices(point, sweep, graph, sweep.build(graph, variant, size));
    } catch (const std::exception& error) {
      add(point, nullptr, "Setting up", "measured", {{"error", error.what()}});
    }
  }

  void compare_devices(const Json& point, const Sweep& sweep, const GraphBuilder& graph,
                       const Workload& workload) {
    if (sweep.on_cpu_too)
      add(point, nullptr, "CPU", "measured",
          measured(graph, workload, cpu_, sweep.modes[0], effort_));
    for (const Mode& mode : sweep.modes) {
      if (gpu_.size() > 1) {
        const Json figures = measured(graph, workload, gpu_, mode, effort_);
        // A virtual GPU's time is never shown as a GPU's.
        if (!options_.on_virtual_gpu || figures.contains("error"))
          add(point, mode.name, gpu_[1].description(), "measured", figures);
      }
      for (const Profile& profile : profiles_) {
        const double time_us = modelled_us(graph, workload, profile, 1, mode);
        add(point, mode.name, profile.gpu.value().name, "modelled",
            {{"time_us", time_us}, {"profile", profile.name}});
      }
    }
  }

  const Options& options_;
  Effort effort_;
  Devices cpu_;
  Devices gpu_;
  std::vector<Profile> profiles_;
  Json points_;
  int failures_ = 0;
};

int main(int argc, char** argv) {
  Options options;
  std::vector<std::string> names;
  for (const Sweep& sweep : sweeps(false)) names.push_back(sweep.name);
  CLI::App app("Times each sweep on the CPU and on any card, and prices it on modelled GPUs.");
  app.add_option("names", options.only, "The sweeps to run; all by default")
      ->check(CLI::IsMember(names));
  app.add_flag("--full", options.full, "Every size, with longer repetitions");
  app.add_option("--max-size", options.max_size, "Leave out larger sizes");
  app.add_option("--machine", options.machines, "The GPUs to model: built-in profiles or files")
      ->capture_default_str();
  app.add_flag("--check-virtual", options.on_virtual_gpu,
               "Check the GPU's answers on a virtual one, and keep no times");
  app.add_option("-o,--output", options.output, "The JSON file to write")->required();
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  Runner runner(options);
  Json results = Json::array();
  for (const Sweep& sweep : sweeps(options.full)) {
    if (options.only.empty() ||
        std::count(options.only.begin(), options.only.end(), sweep.name) > 0) {
      results.push_back(runner.run(sweep));
    }
  }
  scenarios::write_results(options.output, "sweeps", std::move(results));
  return runner.failures() > 0 ? 1 : 0;
}

}  // namespace
}  // namespace placelab::bench

int main(int argc, char** argv) try {
  return placelab::bench::main(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "sweeps: %s\n", error.what());
  return 2;
}
