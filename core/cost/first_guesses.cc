#include "core/cost/first_guesses.h"

#include <bit>
#include <numeric>
#include <tuple>

namespace placelab {
namespace {

using Task = TaskGraph::Task;

double busy_us(const Task& task, int processor) {
  return task.runs * std::max(task.times[processor].run_us, task.times[processor].dispatch_us);
}

double copy_us(const TaskGraph& graph, int value, int from, int to) {
  from = graph.machine.processors[from].home;
  to = graph.machine.processors[to].home;
  return from == to ? 0 : graph.machine.link(from, to).time_us(graph.values[value].bytes);
}

std::vector<int> listed_order(const TaskGraph& graph) {
  std::vector<int> order(graph.tasks.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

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
    for (int p = 0; p < count; ++p) ranks[id] += busy_us(graph.tasks[id], p) / count;
    for (const TaskGraph::Input& input : graph.tasks[id].inputs) {
      const int producer = graph.values[input.value].producer;
      if (producer < 0) continue;
      double mean_us = 0;
      for (int pair = 0; count > 1 && pair < count * count; ++pair) {
        mean_us += copy_us(graph, input.value, pair / count, pair % count) / (count * (count - 1));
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

// Running sums along the listed order, with each group counted at its first task.
struct RunningSums {
  std::vector<std::vector<double>> busy_us;  // By processor, then by position.
  std::vector<double> resident_bytes;
  std::vector<double> cut_us;  // To copy all that crosses a position.
};

RunningSums running_sums(const TaskGraph& graph, const std::vector<int>& first,
                         const std::vector<int>& stages) {
  const std::vector<double> zeros(graph.size() + 1);
  RunningSums sums{std::vector(graph.machine.size(), zeros), zeros, zeros};
  std::vector<int> last_use(graph.values.size(), -1);
  for (const Task& task : graph.tasks) {
    const int at = first[task.group];
    sums.resident_bytes[at + 1] += task.resident_bytes;
    for (const int p : stages) sums.busy_us[p][at + 1] += busy_us(task, p);
    for (const TaskGraph::Input& input : task.inputs)
      last_use[input.value] = std::max(last_use[input.value], at);
  }
  for (int value = 0; value < std::ssize(graph.values); ++value) {
    const int producer = graph.values[value].producer;
    const int made = producer < 0 ? graph.size() : first[graph.tasks[producer].group];
    if (last_use[value] <= made) continue;
    const double time_us = copy_us(graph, value, stages.front(), stages[1]);
    sums.cut_us[made + 1] += time_us;
    sums.cut_us[last_use[value] + 1] -= time_us;
  }
  const auto accumulate = [](std::vector<double>& v) {
    std::partial_sum(v.begin(), v.end(), v.begin());
  };
  for (std::vector<double>& row : sums.busy_us) accumulate(row);
  accumulate(sums.resident_bytes);
  accumulate(sums.cut_us);
  return sums;
}

}  // namespace

Schedule heft(const TaskGraph& graph) {
  const Machine& machine = graph.machine;
  const std::vector<double> ranks = upward_ranks(graph);
  const std::vector<double> resident = resident_by_group(graph);
  Schedule schedule{std::vector(graph.groups.size(), -1), listed_order(graph)};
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
      const double made = id < 0 ? 0 : starts[id] + busy_us(graph.tasks[id], there);
      ready = std::max(ready, made + copy_us(graph, input.value, there, processor));
    }
    return queues[machine.processors[processor].home].first_gap(ready, busy_us(task, processor));
  };
  const auto choose = [&](const Task& task) {
    std::tuple best(true, kInfinity, 0);  // Ties go to the higher number.
    for (int p = 0; p < machine.size(); ++p) {
      if (!contains(graph.groups[task.group], p)) continue;
      const auto& [home, capacity] = machine.processors[p];
      best = std::min(best, {used[home] + resident[task.group] > capacity,
                             start_on(task, p) + busy_us(task, p), -p});
    }
    used[machine.processors[-std::get<2>(best)].home] += resident[task.group];
    return -std::get<2>(best);
  };
  for (const int id : schedule.order) {
    const Task& task = graph.tasks[id];
    int& processor = schedule.processors[task.group];
    if (processor < 0) processor = choose(task);
    starts[id] = start_on(task, processor);
    queues[machine.processors[processor].home].take(starts[id], busy_us(task, processor));
  }
  std::stable_sort(schedule.order.begin(), schedule.order.end(),
                   [&](int a, int b) { return starts[a] < starts[b]; });
  return schedule;
}

Schedule pipeline(const TaskGraph& graph) {
  // The host comes last, for whatever fits nowhere else.
  std::vector<int> stages;
  for (int p = 1; p < graph.machine.size(); ++p) {
    if (graph.machine.processors[p].home == p) stages.push_back(p);
  }
  stages.push_back(0);
  Schedule schedule = all_on(graph, stages.front());
  if (stages.size() == 1) return schedule;
  std::vector<int> first(graph.groups.size(), graph.size());
  for (int id = graph.size() - 1; id >= 0; --id) first[graph.tasks[id].group] = id;
  const RunningSums sums = running_sums(graph, first, stages);

  // In a long graph, only the cheapest cut of each stretch is tried.
  constexpr int kCuts = 1000;
  std::vector<int> cuts = {0};
  for (int at = 1, stride = graph.size() / kCuts + 1; at < graph.size(); at += stride) {
    const auto from = sums.cut_us.begin();
    cuts.push_back(static_cast<int>(
        std::min_element(from + at, from + std::min(at + stride, graph.size())) - from));
  }
  cuts.push_back(graph.size());

  // best[j] is the time to reach cut j with the stages so far, and starts[s][j] where stage s
  // began.
  std::vector<double> best(cuts.size(), kInfinity);
  best[0] = 0;
  std::vector starts(stages.size(), std::vector<size_t>(cuts.size()));
  for (size_t s = 0; s < stages.size(); ++s) {
    const std::vector<double>& busy = sums.busy_us[stages[s]];
    const double capacity =
        stages[s] == 0 ? kInfinity : graph.machine.processors[stages[s]].capacity_bytes;
    for (size_t j = cuts.size(); j-- > 0;) {
      starts[s][j] = j;
      for (size_t i = j; i-- > 0;) {
        if (sums.resident_bytes[cuts[j]] - sums.resident_bytes[cuts[i]] > capacity) break;
        const double time_us = best[i] + sums.cut_us[cuts[i]] + busy[cuts[j]] - busy[cuts[i]];
        if (time_us >= best[j]) continue;
        best[j] = time_us;
        starts[s][j] = i;
      }
    }
  }
  for (size_t s = stages.size(), j = cuts.size() - 1; s-- > 0; j = starts[s][j]) {
    for (int id = cuts[starts[s][j]]; id < cuts[j]; ++id) {
      const int group = graph.tasks[id].group;
      if (first[group] == id && contains(graph.groups[group], stages[s]))
        schedule.processors[group] = stages[s];
    }
  }
  return schedule;
}

Schedule all_on(const TaskGraph& graph, int processor) {
  Schedule schedule{{}, listed_order(graph)};
  for (const ProcessorSet allowed : graph.groups) {
    schedule.processors.push_back(contains(allowed, processor) ? processor
                                                               : std::countr_zero(allowed));
  }
  return schedule;
}

}  // namespace placelab
