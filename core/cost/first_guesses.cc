#include "core/cost/first_guesses.h"

#include <bit>
#include <numeric>

namespace placelab {
namespace {

using Task = TaskGraph::Task;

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
    for (const int p : stages) sums.busy_us[p][at + 1] += task.busy_us(p);
    for (const TaskGraph::Input& input : task.inputs)
      last_use[input.value] = std::max(last_use[input.value], at);
  }
  for (int value = 0; value < std::ssize(graph.values); ++value) {
    const int producer = graph.values[value].producer;
    const int made = producer < 0 ? graph.size() : first[graph.tasks[producer].group];
    if (last_use[value] <= made) continue;
    const double time_us = graph.copy_us(value, stages.front(), stages[1]);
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

Schedule pipeline(const TaskGraph& graph) {
  // The host comes last, for whatever fits nowhere else.
  std::vector<int> stages;
  for (int p = 1; p < graph.machine.size(); ++p)
    if (graph.machine.processors[p].home == p) stages.push_back(p);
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
  Schedule schedule;
  for (const ProcessorSet allowed : graph.groups) {
    schedule.processors.push_back(contains(allowed, processor) ? processor
                                                               : std::countr_zero(allowed));
  }
  return schedule;
}

}  // namespace placelab
