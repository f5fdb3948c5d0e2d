// Small task graphs, from a table of times and a list of edges.
#pragma once

#include "core/cost/task_graph.h"

namespace placelab {

struct Edge {
  int from;
  int to;
  double cost;
};

// Classic list scheduling: an edge is free on one processor, and links are unshared.
struct TaskProblem {
  std::vector<std::vector<double>> times;  // By task, then by processor.
  std::vector<Edge> edges;

  int tasks() const { return static_cast<int>(times.size()); }
  int processors() const { return static_cast<int>(times[0].size()); }

  TaskGraph graph() const {
    TaskGraph graph;
    for (int p = 0; p < processors(); ++p) graph.machine.processors.push_back({p});
    graph.machine.links.assign(times[0].size() * times[0].size(), {.bytes_per_us = 1});
    for (const std::vector<double>& row : times) {
      graph.tasks.push_back({.group = graph.size()});
      for (const double time : row) graph.tasks.back().times.push_back({time});
      graph.groups.push_back((1U << processors()) - 1);
    }
    for (const auto& [from, to, cost] : edges) {
      graph.tasks[from].outputs.push_back(static_cast<int>(graph.values.size()));
      graph.tasks[to].inputs.push_back({static_cast<int>(graph.values.size())});
      graph.values.push_back({.producer = from, .bytes = cost});
    }
    return graph;
  }
};

}  // namespace placelab
