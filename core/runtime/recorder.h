// Internal.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>

#include "core/runtime/device.h"
#include "core/runtime/trace.h"

namespace placelab {

/// Builds a Trace. A GPU's work is timed by its own events, which are read only in finish(), so
/// tracing adds no waits. Not thread-safe.
class Recorder {
 public:
  /// Each runs `work` and notes it. If `work` throws, nothing is noted.
  void op(Trace::Op op, Device& worker, const std::function<void()>& work);
  void transfer(Copy copy, std::string consumer, const std::function<void()>& work);

  /// The last `count` ops that were noted.
  std::span<Trace::Op> last_ops(size_t count) { return std::span(trace_.ops).last(count); }

  void handover(std::string tensor, std::string node) {
    trace_.handovers.emplace(std::move(tensor), std::move(node));
  }

  /// Waits for the devices, which must still exist.
  Trace finish();

 private:
  struct Mark {
    std::unique_ptr<Timestamp> stamp;
    double host_us = 0;
  };
  struct Queued {
    size_t op;
    const Mark* origin;
    std::unique_ptr<Timestamp> start;
    std::unique_ptr<Timestamp> end;
  };

  double now_us() const;

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Trace trace_;
  std::map<const Device*, Mark> origins_;  // Ties each device's clock to the host's.
  std::vector<Queued> queued_;
};

}  // namespace placelab
