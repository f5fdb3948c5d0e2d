#pragma once

#include <functional>
#include <vector>

namespace placelab::bench {

struct Effort {
  int repetitions;
  double seconds_each;
};

/// The wall-clock time of `step` in each repetition, by Google Benchmark. The caller warms it up.
/// What `step` throws is passed on.
std::vector<double> time_us(const std::function<void()>& step, Effort effort);

double median(std::vector<double> values);

}  // namespace placelab::bench
