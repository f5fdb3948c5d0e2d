#include "core/cost/search.h"

#include <bit>
#include <cmath>
#include <set>
#include <utility>

#include "core/cost/first_guesses.h"
#include "core/cost/moves.h"

namespace placelab {
namespace {

class Search {
 public:
  Search(const TaskGraph& graph, const SearchOptions& options)
      : graph_(graph), options_(options), simulator_(graph), moves_(graph) {
    std::int64_t size = 1;
    for (const TaskGraph::Task& task : graph.tasks) size += 1 + std::ssize(task.inputs);
    trials_ = options.effort / size;
  }

  Found run() {
    std::vector<Found> starts = seeds();
    best_ = starts.front();
    if (!try_everything()) {
      chase_copies(std::min<std::int64_t>(trials_ / 2, 2000));
      // A small graph is cheap to start again, and a large one has no trials to spare.
      const std::int64_t trials =
          std::min<std::int64_t>(trials_, 20'000 * std::ssize(graph_.groups));
      const std::int64_t rounds =
          std::clamp<std::int64_t>(trials / (200 * std::ssize(graph_.groups)), 1, 24);
      for (std::int64_t round = 0; round < rounds; ++round)
        anneal(round % 2 == 0 ? best_ : starts[round / 2 % starts.size()], trials / rounds);
    }
    if (options_.baseline) return_to(*options_.baseline);
    return best_;
  }

 private:
  Found price(Schedule schedule) { return {simulator_.score(schedule), std::move(schedule)}; }

  // The best first; of equals, the baseline.
  std::vector<Found> seeds() {
    std::vector<Found> all;
    if (options_.baseline) all.push_back(price(*options_.baseline));
    for (int p = 0; p < graph_.machine.size(); ++p) all.push_back(price(all_on(graph_, p)));
    all.push_back(price(pipeline(graph_)));
    std::stable_sort(all.begin(), all.end());
    return all;
  }

  // If there are few enough choices, counts through them all.
  bool try_everything() {
    double choices = 1;
    for (const ProcessorSet allowed : graph_.groups) choices *= std::popcount(allowed);
    if (choices > std::min(1e4, static_cast<double>(trials_))) return false;
    Schedule schedule = all_on(graph_, 0);
    for (size_t group = 0; group < graph_.groups.size();) {
      if (Found found = price(schedule); found < best_) best_ = std::move(found);
      for (group = 0; group < graph_.groups.size(); ++group) {
        const ProcessorSet higher =
            graph_.groups[group] & (~ProcessorSet{1} << schedule.processors[group]);
        schedule.processors[group] = std::countr_zero(higher != 0 ? higher : graph_.groups[group]);
        if (higher != 0) break;
      }
    }
    return true;
  }

  void count_trial() {
    // The phases together take up to 1.75 times the trials.
    if (options_.progress && ++tried_ % 16 == 0)
      options_.progress(
          std::min(1.0, static_cast<double>(tried_) / (1.75 * static_cast<double>(trials_ + 1))));
  }

  // In a large graph, random moves would seldom touch the few copies that matter.
  void chase_copies(std::int64_t trials) {
    constexpr int kTriesPerCopy = 8;
    std::set<int> tried;  // By value.
    while (trials > 0) {
      std::vector<Simulator::Transfer> copies = simulator_.transfers(best_.schedule);
      std::erase_if(copies, [&](const auto& copy) { return tried.contains(copy.value); });
      const auto copy =
          std::max_element(copies.begin(), copies.end(),
                           [](const auto& a, const auto& b) { return a.time_us < b.time_us; });
      if (copy == copies.end()) return;
      tried.insert(copy->value);
      const int producer = graph_.values[copy->value].producer;
      for (int i = 0; i < kTriesPerCopy; ++i, --trials) {
        count_trial();
        const bool upstream = i % 2 == 0 && producer >= 0;
        Schedule schedule = best_.schedule;
        if (!moves_.change_around(schedule, upstream ? producer : copy->task,
                                  upstream ? copy->to : copy->from))
          continue;
        if (Found found = price(std::move(schedule)); found < best_) best_ = std::move(found);
      }
    }
  }

  // Simulated annealing. It never accepts a schedule that fits less well.
  void anneal(Found current, std::int64_t trials) {
    // At first it will often lose a fraction of one task's share of the step, and at last nothing.
    const double share =
        std::min(current.time_us, best_.time_us) / static_cast<double>(graph_.groups.size());
    for (std::int64_t trial = 0; trial < trials; ++trial) {
      count_trial();
      if (!moves_.change(current.schedule)) continue;
      const double progress = static_cast<double>(trial) / static_cast<double>(trials);
      const double limit_us = current.time_us - kHeat * share * std::pow(kCooling, progress) *
                                                    std::log(moves_.chance());
      const bool fits = current.excess_bytes == 0;
      const double time_us = simulator_.time_us(current.schedule, fits ? limit_us : kInfinity);
      const double excess =
          fits && time_us > limit_us ? kInfinity : simulator_.excess_bytes(current.schedule);
      if (std::pair(excess, time_us) > std::pair(current.excess_bytes, limit_us)) {
        moves_.undo(current.schedule);
        continue;
      }
      current.time_us = time_us;
      current.excess_bytes = excess;
      if (current < best_) best_ = current;
    }
  }

  // Takes back each move that gains nothing, so that all that are left have a reason.
  void return_to(const Schedule& baseline) {
    Found trial = best_;
    std::int64_t trials = trials_ / 4;
    for (bool changed = true; std::exchange(changed, false);) {
      for (size_t group = 0; group < graph_.groups.size(); ++group) {
        int& processor = trial.schedule.processors[group];
        if (processor == baseline.processors[group] || trials-- <= 0) continue;
        count_trial();
        processor = baseline.processors[group];
        trial = price(std::move(trial.schedule));
        if (best_ < trial) {
          trial.schedule.processors[group] = best_.schedule.processors[group];
        } else {
          best_ = trial;
          changed = true;
        }
      }
    }
  }

  static constexpr double kHeat = 0.5;
  static constexpr double kCooling = 0.01;

  const TaskGraph& graph_;
  const SearchOptions& options_;
  Simulator simulator_;
  Moves moves_;
  std::int64_t trials_;
  std::int64_t tried_ = 0;
  Found best_;
};

}  // namespace

Found search(const TaskGraph& graph, const SearchOptions& options) {
  if (graph.tasks.empty()) return {{0, graph.machine.step_us}, {}};
  return Search(graph, options).run();
}

}  // namespace placelab
