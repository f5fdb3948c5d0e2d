// What the sweeps run: the scenarios' graphs, at many sizes.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/cost/step_tasks.h"
#include "placelab.h"

namespace placelab::bench {

/// One graph at one size. Every large input but weights is fed, so that nothing is cached or could
/// be folded.
struct Workload {
  Output fetch;
  Feeds feeds;       ///< On the host. A mode may move them to the GPU beforehand.
  Feeds host_feeds;  ///< Always on the host.
  /// Element `index` of the result, worked out in float64.
  std::function<double(std::int64_t index)> expected;
  Assumptions assumptions;
};

/// Where the data is before and after the step, for a GPU.
struct Mode {
  std::string name;
  bool feeds_on_gpu;
  bool fetch_to_host;
};

enum class Compares : std::uint8_t { devices, gpus, policies };

struct Sweep {
  std::string name;
  std::string title;
  std::string note;
  std::string x_label;
  std::vector<std::string> variants;
  std::vector<Mode> modes;
  std::vector<std::int64_t> sizes;
  std::function<Workload(GraphBuilder&, const std::string& variant, std::int64_t size)> build;
  Compares compares = Compares::devices;
};

std::vector<Sweep> sweeps(bool full);

/// Throws unless some thousand elements of `result`, the ends among them, are as expected.
void check_answer(const Workload& workload, const Tensor& result);

}  // namespace placelab::bench
