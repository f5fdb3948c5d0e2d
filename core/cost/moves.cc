#include "core/cost/moves.h"

#include <bit>

namespace placelab {

Moves::Moves(const TaskGraph& graph)
    : graph_(graph), neighbours_(graph.tasks.size()), is_moved_(graph.groups.size()) {
  for (int id = 0; id < graph.size(); ++id) {
    for (const TaskGraph::Input& input : graph.tasks[id].inputs) {
      const int producer = graph.values[input.value].producer;
      if (producer < 0) continue;
      neighbours_[id].push_back(producer);
      neighbours_[producer].push_back(id);
    }
  }
}

// Each doubling is as likely as any other, so both single tasks and whole layers move.
int Moves::some_size(int limit) {
  const int doublings = below(static_cast<int>(std::bit_width(static_cast<unsigned>(limit))) + 1);
  return 1 + below(std::int64_t{1} << doublings);
}

// Most gains lie next to a copy, so half the time look for one.
int Moves::some_task(const Schedule& schedule) {
  int task = below(graph_.size());
  for (int tries = below(2) * 30; tries > 0; --tries, task = below(graph_.size())) {
    for (const int other : neighbours_[task])
      if (processor_of(schedule, other) != processor_of(schedule, task)) return task;
  }
  return task;
}

int Moves::some_target(const Schedule& schedule, int task) {
  const int here = processor_of(schedule, task);
  const std::vector<int>& others = neighbours_[task];
  for (int tries = others.empty() || below(4) == 0 ? 0 : 4; tries > 0; --tries) {
    const int there = processor_of(schedule, others[below(std::ssize(others))]);
    if (there != here) return there;
  }
  return (here + 1 + below(std::max(graph_.machine.size() - 1, 1))) % graph_.machine.size();
}

void Moves::put(Schedule& schedule, int task, int processor) {
  const int group = graph_.tasks[task].group;
  if (is_moved_[group] || schedule.processors[group] == processor ||
      !contains(graph_.groups[group], processor))
    return;
  moved_.emplace_back(group, schedule.processors[group]);
  is_moved_[group] = true;
  schedule.processors[group] = processor;
}

// An exchange also brings the target's tasks here, which is how a full memory gets to change.
void Moves::move_stretch(Schedule& schedule, int task, int target, bool exchange) {
  const int source = processor_of(schedule, task);
  const int step = below(2) == 0 ? 1 : -1;
  for (int left = some_size(graph_.size()); left > 0 && task >= 0 && task < graph_.size(); --left) {
    const int here = processor_of(schedule, task);
    if (here == source) put(schedule, task, target);
    if (here == target && exchange) put(schedule, task, source);
    task += step;
  }
}

// A connected piece of what is on one processor: upstream of the task, downstream, or around it.
void Moves::move_cluster(Schedule& schedule, int task, int target) {
  const int source = processor_of(schedule, task);
  const int direction = below(3);
  const size_t size = some_size(std::min(graph_.size(), 64));
  put(schedule, task, target);
  frontier_ = {task};
  for (size_t next = 0; next < frontier_.size(); ++next) {
    const int from = frontier_[next];
    for (const int other : neighbours_[from]) {
      if (frontier_.size() >= size) return;
      if (processor_of(schedule, other) != source || direction == (other < from ? 0 : 1)) continue;
      put(schedule, other, target);
      frontier_.push_back(other);
    }
  }
}

bool Moves::change(Schedule& schedule) {
  moved_.clear();
  const int task = some_task(schedule);
  const int source = processor_of(schedule, task);
  const int target = some_target(schedule, task);
  const int kind = below(8);
  if (kind < 3) move_cluster(schedule, task, target);
  if (kind >= 3 && kind < 6) move_stretch(schedule, task, target, kind == 5);
  if (kind == 6) put(schedule, task, target);
  if (kind == 7) {
    // Make room, by sending something else the other way.
    put(schedule, task, target);
    const int other = some_task(schedule);
    put(schedule, other,
        processor_of(schedule, other) == target ? source : some_target(schedule, other));
  }
  return finish();
}

bool Moves::change_around(Schedule& schedule, int task, int target) {
  moved_.clear();
  if (processor_of(schedule, task) != target) move_cluster(schedule, task, target);
  return finish();
}

bool Moves::finish() {
  for (const auto& [group, processor] : moved_) is_moved_[group] = false;
  return !moved_.empty();
}

void Moves::undo(Schedule& schedule) {
  for (const auto& [group, processor] : moved_) schedule.processors[group] = processor;
}

}  // namespace placelab
