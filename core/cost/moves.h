// Internal.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "core/cost/task_graph.h"

namespace placelab {

/// Small random changes to schedules of one task graph, which must outlive it. A changed schedule
/// is still valid, though it may not fit. The same calls make the same changes on every machine.
class Moves {
 public:
  explicit Moves(const TaskGraph& graph);

  /// False if the change that was drawn turned out to be none.
  bool change(Schedule& schedule);
  /// Moves `task` to `target`, perhaps with some of its neighbours.
  bool change_around(Schedule& schedule, int task, int target);
  /// Takes back the last change.
  void undo(Schedule& schedule);
  /// In (0, 1].
  double chance() { return (static_cast<double>(random_()) + 1) * 0x1p-32; }

 private:
  int below(std::int64_t limit) { return static_cast<int>(random_() % limit); }
  int some_size(int limit);
  int processor_of(const Schedule& schedule, int task) const {
    return schedule.processors[graph_.tasks[task].group];
  }
  int some_task(const Schedule& schedule);
  int some_target(const Schedule& schedule, int task);
  void put(Schedule& schedule, int task, int processor);
  void move_stretch(Schedule& schedule, int task, int target, bool exchange);
  void move_cluster(Schedule& schedule, int task, int target);
  bool finish();

  const TaskGraph& graph_;
  std::vector<std::vector<int>> neighbours_;  // By task: its producers and its consumers.
  std::mt19937 random_;
  std::vector<std::pair<int, int>> moved_;  // Each group, with where it was.
  std::vector<bool> is_moved_;              // By group.
  std::vector<int> frontier_;
};

}  // namespace placelab
