#include "core/cost/search.h"

#include <random>

#include "core/cost/simulator.h"
#include "tests/task_problem.h"
#include "tests/testing.h"

namespace placelab {
namespace {

// The best of every assignment of the tasks from `task` on. It shares no code with the simulator.
double shortest(const TaskProblem& problem, std::vector<int>& where, std::vector<double>& ends,
                int task, double best) {
  const double length = task == 0 ? 0 : *std::max_element(ends.begin(), ends.begin() + task);
  if (task == problem.tasks() || length >= best) return std::min(length, best);
  for (where[task] = 0; where[task] < problem.processors(); ++where[task]) {
    double start = 0;
    for (int earlier = 0; earlier < task; ++earlier) {
      if (where[earlier] == where[task]) start = ends[earlier];
    }
    for (const auto& [from, to, cost] : problem.edges) {
      if (to == task) start = std::max(start, ends[from] + (where[from] == where[task] ? 0 : cost));
    }
    ends[task] = start + problem.times[task][where[task]];
    best = shortest(problem, where, ends, task + 1, best);
  }
  return best;
}

TaskProblem random_problem(unsigned seed, int tasks) {
  std::mt19937 random(seed);
  TaskProblem problem{std::vector(tasks, std::vector<double>(2 + seed % 2))};
  for (int to = 0; to < tasks; ++to) {
    for (double& time : problem.times[to]) time = static_cast<double>(1 + random() % 30);
    for (int from = 0; from < to; ++from) {
      if (random() % 3 == 0)
        problem.edges.push_back({from, to, static_cast<double>(random() % 30)});
    }
  }
  return problem;
}

TEST(Search, IsWithinOnePercentOfExhaustiveSearch) {
  constexpr int kGraphs = 48;
  double excess = 0;
  for (int seed = 0; seed < kGraphs; ++seed) {
    const TaskProblem problem = random_problem(seed, 10 + seed % 6);
    std::vector<int> where(problem.tasks());
    std::vector<double> ends(problem.tasks());
    const double ratio = search(problem.graph(), {.effort = 2'000'000}).time_us /
                         shortest(problem, where, ends, 0, kInfinity);
    ASSERT_GE(ratio, 1) << seed;
    excess += (ratio - 1) / kGraphs;
  }
  std::printf("On average it is %.3f%% longer.\n", 100 * excess);
  EXPECT_LT(excess, 0.01);
}

TEST(Search, KeepsGroupsAndMemoryAndRepeats) {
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
    for (const TaskGraph::Task& task : graph.tasks)
      ++held.at(found.schedule.processors[task.group]);
    EXPECT_TRUE(held[1] <= 5 && held[2] <= 7 && held[0] + held[1] + held[2] == 30);
  }
}

}  // namespace
}  // namespace placelab
