#include "bench/list_scheduling.h"

#include <numeric>
#include <tuple>

namespace placelab::bench {
namespace {

using Task = TaskGraph::Task;

std::vector<double> resident_by_group(const TaskGraph& graph) {
  std::vector<double> bytes(graph.groups.size());
  for (const Task& task : graph.tasks) bytes[task.group] += task.resident_bytes;
  return bytes;
}

// The longest way from each task to the end, by mean times.
std::vector<double> upward_ranks(const TaskGraph& graph) {
  const int count = graph.machine.size();
  std::vector<double> ranks(graph.tasks.size());
  for (int id = graph.size() - 1; id >= 0; --id) {
    for (int p = 0; p < count; ++p) ranks[id] += graph.tasks[id].busy_us(p) / count;
    for (const TaskGraph::Input& input : graph.tasks[id].inputs) {
      const int producer = graph.values[input.value].producer;
      if (producer < 0) continue;
      double mean_us = 0;
      for (int pair = 0; count > 1 && pair < count * count; ++pair) {
        mean_us += graph.copy_us(input.value, pair / count, pair % count) / (count * (count - 1));
      }
      ranks[producer] = std::max(ranks[producer], ranks[id] + mean_us);
    }
  }
  // Rounded, so that ranks that are equal on paper keep the listed order.
  for (double& rank : ranks) rank = static_cast<float>(rank);
  return ranks;
}

// The times at which one queue is taken, in order.
class Timeline {
 public:
  double first_gap(double earliest, double length) const {
    for (const auto& [begin, end] : spans_) {
      if (length == 0 || earliest + length <= begin) break;
      earliest = std::max(earliest, end);
    }
    return earliest;
  }
  void take(double start, double length) {
    const std::pair span(start, start + length);
    if (length > 0) spans_.insert(std::lower_bound(spans_.begin(), spans_.end(), span), span);
  }

 private:
  std::vector<std::pair<double, double>> spans_;
};

}  // namespace

ListSchedule heft(const TaskGraph& graph) {
  const Machine& machine = graph.machine;
  const std::vector<double> ranks = upward_ranks(graph);
  const std::vector<double> resident = resident_by_group(graph);
  ListSchedule schedule{{std::vector(graph.groups.size(), -1)}, std::vector<int>(graph.size())};
  std::iota(schedule.order.begin(), schedule.order.end(), 0);
  std::stable_sort(schedule.order.begin(), schedule.order.end(),
                   [&](int a, int b) { return ranks[a] > ranks[b]; });
  std::vector<Timeline> queues(machine.size());
  std::vector<double> used(machine.size());
  std::vector<double> starts(graph.tasks.size());

  const auto start_on = [&](const Task& task, int processor) {
    double ready = 0;
    for (const TaskGraph::Input& input : task.inputs) {
      const int id = graph.values[input.value].producer;
      const int there =
          id < 0 ? graph.values[input.value].memory : schedule.processors[graph.tasks[id].group];
      const double made = id < 0 ? 0 : starts[id] + graph.tasks[id].busy_us(there);
      ready = std::max(ready, made + graph.copy_us(input.value, there, processor));
    }
    return queues[machine.processors[processor].home].first_gap(ready, task.busy_us(processor));
  };
  const auto choose = [&](const Task& task) {
    std::tuple best(true, kInfinity, 0);  // Ties go to the higher number.
    for (int p = 0; p < machine.size(); ++p) {
      if (!contains(graph.groups[task.group], p)) continue;
      const auto& [home, capacity] = machine.processors[p];
      best = std::min(best, {used[home] + resident[task.group] > capacity,
                             start_on(task, p) + task.busy_us(p), -p});
    }
    used[machine.processors[-std::get<2>(best)].home] += resident[task.group];
    return -std::get<2>(best);
  };
  for (const int id : schedule.order) {
    const Task& task = graph.tasks[id];
    int& processor = schedule.processors[task.group];
    if (processor < 0) processor = choose(task);
    starts[id] = start_on(task, processor);
    queues[machine.processors[processor].home].take(starts[id], task.busy_us(processor));
  }
  std::stable_sort(schedule.order.begin(), schedule.order.end(),
                   [&](int a, int b) { return starts[a] < starts[b]; });
  return schedule;
}

TaskGraph in_order(const TaskGraph& graph, const std::vector<int>& order) {
  TaskGraph sorted = graph;
  for (int position = 0; position < graph.size(); ++position) {
    sorted.tasks[position] = graph.tasks[order[position]];
    for (const int output : sorted.tasks[position].outputs)
      sorted.values[output].producer = position;
  }
  return sorted;
}

}  // namespace placelab::bench
