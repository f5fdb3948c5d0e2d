#include "core/cost/moves.h"

#include <bit>

namespace placelab {
namespace {

void shift(std::vector<int>& order, int from, int to) {
  const auto at = order.begin();
  if (from < to) std::rotate(at + from, at + from + 1, at + to + 1);
  if (to < from) std::rotate(at + to, at + from, at + from + 1);
}

}  // namespace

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
int Moves::some_position(const Schedule& schedule) {
  int position = below(graph_.size());
  for (int tries = below(2) * 30; tries > 0; --tries, position = below(graph_.size())) {
    const int task = schedule.order[position];
    for (const int other : neighbours_[task]) {
      if (processor_of(schedule, other) != processor_of(schedule, task)) return position;
    }
  }
  return position;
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
void Moves::move_stretch(Schedule& schedule, int position, int target, bool exchange) {
  const int source = processor_of(schedule, schedule.order[position]);
  const int step = below(2) == 0 ? 1 : -1;
  for (int left = some_size(graph_.size()); left > 0 && position >= 0 && position < graph_.size();
       --left) {
    const int task = schedule.order[position];
    const int here = processor_of(schedule, task);
    if (here == source) put(schedule, task, target);
    if (here == target && exchange) put(schedule, task, source);
    position += step;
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

void Moves::reorder(Schedule& schedule, int position) {
  const std::vector<int>& others = neighbours_[schedule.order[position]];
  const int step = below(2) == 0 ? 1 : -1;
  int to = position;
  for (int left = some_size(graph_.size()); left > 0 && to + step >= 0 && to + step < graph_.size();
       --left) {
    if (std::find(others.begin(), others.end(), schedule.order[to + step]) != others.end()) break;
    to += step;
  }
  shifted_ = {position, to};
  shift(schedule.order, position, to);
}

bool Moves::change(Schedule& schedule) {
  moved_.clear();
  shifted_ = {};
  const int position = some_position(schedule);
  const int task = schedule.order[position];
  const int source = processor_of(schedule, task);
  const int target = some_target(schedule, task);
  const int kind = below(graph_.fixed_order ? 8 : 11);
  if (kind < 3) move_cluster(schedule, task, target);
  if (kind >= 3 && kind < 6) move_stretch(schedule, position, target, kind == 5);
  if (kind == 6 || kind == 8) put(schedule, task, target);
  if (kind == 7) {
    // Make room, by sending something else the other way.
    put(schedule, task, target);
    const int other = schedule.order[some_position(schedule)];
    put(schedule, other,
        processor_of(schedule, other) == target ? source : some_target(schedule, other));
  }
  if (kind >= 8) reorder(schedule, position);
  return finish();
}

bool Moves::change_around(Schedule& schedule, int task, int target) {
  moved_.clear();
  shifted_ = {};
  if (processor_of(schedule, task) != target) move_cluster(schedule, task, target);
  return finish();
}

bool Moves::finish() {
  for (const auto& [group, processor] : moved_) is_moved_[group] = false;
  return !moved_.empty() || shifted_.first != shifted_.second;
}

void Moves::undo(Schedule& schedule) {
  for (const auto& [group, processor] : moved_) schedule.processors[group] = processor;
  shift(schedule.order, shifted_.second, shifted_.first);
}

}  // namespace placelab
