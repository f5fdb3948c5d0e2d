#include "core/cost/search.h"

#include <random>

#include "core/cost/first_guesses.h"
#include "core/cost/simulator.h"
#include "tests/testing.h"

namespace placelab {
namespace {

struct Edge {
  int from;
  int to;
  double cost;
};

// Classic list scheduling: an edge is free on one processor, and links are unshared.
struct Problem {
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

// Every order and every assignment, by branch and bound. It shares no code with the simulator.
class Exhaustive {
 public:
  explicit Exhaustive(const Problem& problem)
      : problem_(problem),
        where_(problem.tasks(), -1),
        ends_(problem.tasks()),
        tails_(problem.tasks()),
        queues_(problem.processors()) {
    for (int task = problem.tasks() - 1; task >= 0; --task) {
      for (const Edge& edge : problem.edges) {
        const std::vector<double>& next = problem.times[edge.to];
        if (edge.from == task)
          tails_[task] =
              std::max(tails_[task], tails_[edge.to] + *std::min_element(next.begin(), next.end()));
      }
    }
    extend(0, 0, 0);
  }

  double best = kInfinity;

 private:
  // Tasks are added in the order of their starts, which loses no schedule.
  void extend(int done, double last_start, double bound) {
    if (bound >= best) return;
    if (done == problem_.tasks()) best = bound;
    for (int task = 0; task < problem_.tasks(); ++task) {
      for (int p = 0; where_[task] < 0 && p < problem_.processors(); ++p) {
        double start = queues_[p];
        for (const auto& [from, to, cost] : problem_.edges) {
          if (to == task)
            start = std::max(
                start, where_[from] < 0 ? kInfinity : ends_[from] + (where_[from] == p ? 0 : cost));
        }
        if (start < last_start || start == kInfinity) continue;
        const double before =
            std::exchange(queues_[p], ends_[task] = start + problem_.times[task][p]);
        where_[task] = p;
        extend(done + 1, start, std::max(bound, ends_[task] + tails_[task]));
        where_[task] = -1;
        queues_[p] = before;
      }
    }
  }

  const Problem& problem_;
  std::vector<int> where_;
  std::vector<double> ends_;
  std::vector<double> tails_;
  std::vector<double> queues_;
};

Problem random_problem(unsigned seed, int tasks) {
  std::mt19937 random(seed);
  Problem problem{std::vector(tasks, std::vector<double>(2 + seed % 2))};
  for (int to = 0; to < tasks; ++to) {
    for (double& time : problem.times[to]) time = static_cast<double>(1 + random() % 30);
    for (int from = 0; from < to; ++from) {
      if (random() % 3 == 0)
        problem.edges.push_back({from, to, static_cast<double>(random() % 30)});
    }
  }
  return problem;
}

// The example of Topcuoglu, Hariri and Wu (2002).
TEST(Search, FindsTheOptimumOfTheHeftPapersExample) {
  const Problem problem{{{14, 16, 9},
                         {13, 19, 18},
                         {11, 13, 19},
                         {13, 8, 17},
                         {12, 13, 10},
                         {13, 16, 9},
                         {7, 15, 11},
                         {5, 11, 14},
                         {18, 12, 20},
                         {21, 7, 16}},
                        {{0, 1, 18},
                         {0, 2, 12},
                         {0, 3, 9},
                         {0, 4, 11},
                         {0, 5, 14},
                         {1, 7, 19},
                         {1, 8, 16},
                         {2, 6, 23},
                         {3, 7, 27},
                         {3, 8, 23},
                         {4, 8, 13},
                         {5, 7, 15},
                         {6, 9, 17},
                         {7, 9, 11},
                         {8, 9, 13}}};
  const TaskGraph graph = problem.graph();
  EXPECT_EQ(Simulator(graph).time_us(heft(graph)), 80);
  EXPECT_EQ(Exhaustive(problem).best, 73);
  EXPECT_EQ(search(graph).time_us, 73);
}

TEST(Search, IsWithinOnePercentOfExhaustiveSearch) {
  constexpr int kGraphs = 70;
  double excess = 0;
  for (int seed = 0; seed < kGraphs; ++seed) {
    const Problem problem = random_problem(seed, 4 + seed % 7);
    const double ratio = search(problem.graph()).time_us / Exhaustive(problem).best;
    ASSERT_GE(ratio, 1) << seed;
    excess += (ratio - 1) / kGraphs;
  }
  std::printf("On average it is %.3f%% longer.\n", 100 * excess);
  EXPECT_LT(excess, 0.01);
}

TEST(Search, KeepsGroupsMemoryAndOrderAndRepeats) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    TaskGraph graph = random_problem(2 * seed + 1, 30).graph();
    graph.groups.resize(20);
    graph.groups[3] = 0b100;
    graph.machine.processors = {{0}, {1, 5}, {2, 7}};
    for (TaskGraph::Task& task : graph.tasks)
      task = {task.group % 20, task.inputs, task.outputs, task.times, 1};
    const Found found = search(graph, {.effort = 1'000'000});
    EXPECT_EQ(found.schedule.processors, search(graph, {.effort = 1'000'000}).schedule.processors);
    EXPECT_EQ(found.schedule.processors[3], 2);
    std::array<int, 3> held{};
    std::vector<bool> done(graph.tasks.size());
    for (const int id : found.schedule.order) {
      ++held.at(found.schedule.processors[graph.tasks[id].group]);
      for (const TaskGraph::Input& input : graph.tasks[id].inputs)
        EXPECT_TRUE(done[graph.values[input.value].producer]);
      done[id] = true;
    }
    EXPECT_TRUE(held[1] <= 5 && held[2] <= 7 && held[0] + held[1] + held[2] == 30);
    EXPECT_LE(found.time_us, Simulator(graph).time_us(heft(graph)));
  }
}

}  // namespace
}  // namespace placelab
