#include "bench/list_scheduling.h"

#include <gtest/gtest.h>

#include "core/cost/simulator.h"
#include "tests/task_problem.h"

namespace placelab::bench {
namespace {

// The example of Topcuoglu, Hariri and Wu (2002).
TEST(Heft, GivesThePapersLength) {
  const TaskProblem problem{{{14, 16, 9},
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
  const ListSchedule listed = heft(graph);
  EXPECT_EQ(Simulator(in_order(graph, listed.order)).time_us(listed), 80);
}

}  // namespace
}  // namespace placelab::bench
