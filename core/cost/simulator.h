// Internal.
#pragma once

#include <compare>
#include <vector>

#include "core/cost/task_graph.h"

namespace placelab {

/// Less is better: fitting comes first, and then speed.
struct Score {
  double excess_bytes = kInfinity;  ///< What the memories lack in all.
  double time_us = kInfinity;

  bool fits() const { return excess_bytes == 0; }
  auto operator<=>(const Score&) const = default;
};

struct Price : Score {
  std::vector<double> peak_bytes;  ///< By memory.
};

/// For a report. An overflowing size stops at 2^62.
inline std::int64_t whole(double bytes) {
  return static_cast<std::int64_t>(std::min(bytes, 0x1p62));
}

/// Prices schedules of one task graph, which must outlive it. Not thread-safe: it reuses its
/// buffers, since a search calls it many times.
class Simulator {
 public:
  struct Transfer {
    int value;
    int from;
    int to;
    double time_us;  ///< For all runs of the task.
    int task;        ///< The first that needs it.
  };

  explicit Simulator(const TaskGraph& graph);

  /// The length of the step. It may stop early, with infinity, once it has passed `give_up_us`.
  double time_us(const Schedule& schedule, double give_up_us = kInfinity);
  std::vector<Transfer> transfers(const Schedule& schedule);

  /// By memory. As in the executor, a tensor takes memory from when its task is issued until its
  /// last reader is.
  const std::vector<double>& peak_bytes(const Schedule& schedule);
  /// Each value that is in `memory` at its peak, with its bytes. Values that share them count once.
  std::vector<std::pair<int, double>> peak_values(const Schedule& schedule, int memory);
  /// The bytes in `memory` as each task runs.
  std::vector<double> history(const Schedule& schedule, int memory);
  /// The sum of what each memory lacks.
  double excess_bytes(const Schedule& schedule);

  Score score(const Schedule& schedule) { return {excess_bytes(schedule), time_us(schedule)}; }
  Price price(const Schedule& schedule) { return {score(schedule), peak_bytes(schedule)}; }

 private:
  int memory_of(ProcessorSet on_host, int processor) const {
    return contains(on_host, processor) ? 0 : graph_.machine.processors[processor].home;
  }
  double copy(int value, int to, int task);
  void repeat(const TaskGraph::Mark& mark);
  void find_last_uses(const Schedule& schedule);
  class Ledger;
  Ledger count_bytes(const Schedule& schedule, int watched = 0, std::vector<double>* log = nullptr);

  const TaskGraph& graph_;
  int width_;
  bool has_lifetimes_ = false;
  bool always_fits_ = false;
  std::vector<Transfer>* log_ = nullptr;

  std::vector<int> made_in_;     // By value.
  std::vector<double> arrival_;  // By value, then by memory.
  std::vector<double> queues_;
  std::vector<double> channels_;
  std::vector<double> repeat_starts_;  // A stack: the queues and channels as each repeat began.

  std::vector<int> last_use_;  // By value, then by memory.
  std::vector<double> peaks_;
};

}  // namespace placelab
