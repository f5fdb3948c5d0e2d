#include "tools/commands/changes.h"

#include <map>
#include <numeric>
#include <span>
#include <utility>

#include "core/cost/simulator.h"

namespace placelab {
namespace {

// The model is not nearly this exact, so a smaller gain is no reason to touch a program.
constexpr double kLeastGain = 0.005;
constexpr double kMostForgone = 0.02;

std::vector<Change> connected_changes(const TaskGraph& graph, const Schedule& baseline,
                                      const Schedule& schedule) {
  std::vector<int> parents(graph.groups.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root = [&](int group) {
    while (parents[group] != group) group = parents[group] = parents[parents[group]];
    return group;
  };
  const auto moved = [&](int group) {
    return schedule.processors[group] != baseline.processors[group];
  };
  // The readers of one value touch too, since they share its copy.
  std::vector<int> readers(graph.values.size(), -1);
  for (const TaskGraph::Task& task : graph.tasks) {
    for (const TaskGraph::Input& input : task.inputs) {
      if (!moved(task.group)) break;
      const int producer = graph.values[input.value].producer;
      for (const int other : {producer < 0 ? -1 : graph.tasks[producer].group,
                              std::exchange(readers[input.value], task.group)}) {
        if (other >= 0 && moved(other) &&
            schedule.processors[other] == schedule.processors[task.group])
          parents[root(other)] = root(task.group);
      }
    }
  }
  std::vector<Change> changes;
  std::map<int, size_t> positions;
  for (int group = 0; group < std::ssize(parents); ++group) {
    if (!moved(group)) continue;
    const auto [position, added] = positions.try_emplace(root(group), changes.size());
    if (added) changes.push_back({{}, schedule.processors[group]});
    changes[position->second].groups.push_back(group);
  }
  return changes;
}

}  // namespace

std::vector<Change> changes_that_matter(const TaskGraph& graph, const Schedule& baseline,
                                        Schedule& schedule, std::int64_t effort) {
  std::vector<Change> changes = connected_changes(graph, baseline, schedule);
  std::stable_sort(changes.begin(), changes.end(), [](const Change& a, const Change& b) {
    return a.groups.size() > b.groups.size();
  });
  const auto tried = std::span(changes).first(
      std::min<size_t>(changes.size(), 8 + effort / (8 * std::ssize(graph.tasks))));
  Simulator simulator(graph);
  // All that is taken back must together stay within the allowance.
  const double least_us = kLeastGain * simulator.time_us(schedule);
  double allowance_us = least_us * kMostForgone / kLeastGain;
  for (bool again = true; std::exchange(again, false);) {
    double time_us = simulator.time_us(schedule);
    const double excess = simulator.excess_bytes(schedule);
    for (Change& change : tried) {
      if (change.groups.empty()) continue;
      Schedule without = schedule;
      for (const int group : change.groups) without.processors[group] = baseline.processors[group];
      change.priced = true;
      change.gain_us = simulator.time_us(without) - time_us;
      change.gain_bytes = simulator.excess_bytes(without) - excess;
      if (change.gain_bytes > 0 || change.gain_us > std::min(least_us, allowance_us)) continue;
      allowance_us -= std::max(change.gain_us, 0.0);
      time_us += change.gain_us;
      schedule = std::move(without);
      change.groups.clear();
      again = true;
    }
  }
  std::erase_if(changes, [](const Change& change) { return change.groups.empty(); });
  std::stable_sort(changes.begin(), changes.end(), [](const Change& a, const Change& b) {
    return std::pair(a.gain_bytes, a.gain_us) > std::pair(b.gain_bytes, b.gain_us);
  });
  return changes;
}

}  // namespace placelab
