#include "core/cost/improve.h"

#include <cmath>

#include "core/base/text.h"
#include "core/cost/first_guesses.h"
#include "core/cost/search.h"
#include "core/cost/simulator.h"
#include "core/cost/task_groups.h"
#include "core/plan/passes.h"

namespace placelab {
namespace {

std::optional<double> time_if_fits(const std::optional<Score>& score) {
  return score && score->fits() ? std::optional(score->time_us) : std::nullopt;
}

// The passes work on a copy, since a placement serves steps of other shapes too.
StepTasks tasks_after_passes(Placement placement, const PlanRequest& request, const Card& card,
                             const CostOptions& options) {
  GivenShapes given;
  for (size_t i = 0; i < options.feed_shapes.size(); ++i)
    given[request.feeds[i].tensor] = options.feed_shapes[i];
  for (const auto& [handle, shape] : options.assumptions.variable_shapes)
    given[{placement.graph.nodes[handle].source.node, 0}] = shape;
  run_passes(kRuntimePasses, placement, {request, given});
  return step_tasks(placement, make_plan(placement, request), card, options.assumptions);
}

// One step under TensorFlow's placement, and what can be said of other schedules of it.
class Comparison {
 public:
  Comparison(const Placement& placement, const Plan& plan, const Card& card,
             const CostOptions& options)
      : placement_(placement),
        target_(placement.target),
        card_(card),
        step_(tasks_after_passes(placement, plan.request, card, options)) {
    for (size_t i = 0; i < options.capacity_bytes.size(); ++i)
      step_.graph.machine.processors[i].capacity_bytes = options.capacity_bytes[i];
    placed_ = price(step_.placed);
  }

  const Schedule& placed() const { return step_.placed; }

  Schedule best(const CostOptions& options) {
    narrow_groups(options);
    Schedule baseline = step_.placed;
    const Schedule fallback = all_on(step_.graph, 0);
    for (size_t group = 0; group < baseline.processors.size(); ++group) {
      int& processor = baseline.processors[group];
      if (!contains(step_.graph.groups[group], processor)) processor = fallback.processors[group];
    }
    // No move may rest on a size that is not known, unless the known ones leave no choice.
    if (step_.unknown_shapes > 0 && placed_.fits()) return baseline;
    // A session searches while its caller waits, so it gets a fraction of a second.
    return search(step_.graph, {.baseline = baseline, .effort = 20'000'000}).schedule;
  }

  StepEstimate describe(const Schedule& schedule) const {
    const Price chosen = price(schedule);
    StepEstimate result{card_.name,
                        chosen.time_us,
                        {},
                        whole(std::ceil(chosen.excess_bytes)),
                        time_if_fits(placed_),
                        time_if_fits(score_on_cpu(step_, placement_))};
    for (DeviceId device = 0; device < target_.size(); ++device) {
      if (step_.graph.machine.processors[device].home != device) continue;
      result.peak_bytes[target_.full_name(device).str()] = whole(chosen.peak_bytes[device]);
    }
    result.summary = fmt::format("{} (modelled for {}).", outcome(schedule, chosen), card_.name);
    if (step_.unknown_shapes > 0) {
      result.summary = fmt::format(
          "The step's time and memory are not known, since the sizes of {} tensors depend on "
          "values. With each unknown dimension taken as 1: {}",
          step_.unknown_shapes, result.summary);
    }
    return result;
  }

  Placement apply(const Schedule& schedule) const {
    Placement result = placement_;
    const Price chosen = price(schedule);
    std::vector<int> tasks(placement_.nodes.size(), -1);
    for (int task = 0; task < step_.graph.size(); ++task)
      if (step_.task_nodes[task] != kNoNode) tasks[step_.task_nodes[task]] = task;
    const auto device_of = [&](NodeId node) {
      const int group = step_.node_groups[node];
      return group < 0 ? placement_.nodes[node].device : schedule.processors[group];
    };
    for (NodeId node = 0; node < placement_.graph.size(); ++node) {
      Assignment& assignment = result.nodes[node];
      const NodeId cause = assignment.reason.cause;
      if (device_of(node) != assignment.device) {
        result.notes[node] = move_text(node, tasks[node], device_of(node), chosen);
        assignment.device = device_of(node);
        assignment.kernel = target_.catalog().find(result.graph.nodes[node],
                                                   target_.devices()[assignment.device].type);
        assignment.reason = {placed_.excess_bytes > 0 ? ReasonCode::memory : ReasonCode::cost};
      } else if (cause != kNoNode && device_of(cause) != placement_.nodes[cause].device) {
        assignment.reason.code = ReasonCode::stayed;
      }
    }
    return result;
  }

 private:
  Price price(const Schedule& schedule) const { return Simulator(step_.graph).price(schedule); }

  void narrow_groups(const CostOptions& options) {
    limit_groups(step_, placement_, options.override);
    for (const auto& [node, device] : options.pinned) {
      const int group = step_.node_groups[node];
      if (group >= 0 && contains(step_.graph.groups[group], device))
        step_.graph.groups[group] = ProcessorSet{1} << device;
    }
  }

  // "64.0 MiB on GPU:0, which has 32.0 MiB".
  std::string shortage(const Price& price) const {
    std::vector<std::string> parts;
    for (DeviceId device = 0; device < target_.size(); ++device) {
      const double capacity = step_.graph.machine.processors[device].capacity_bytes;
      if (price.peak_bytes[device] <= capacity) continue;
      parts.push_back(fmt::format("{} on {}, which has {}", bytes_text(price.peak_bytes[device]),
                                  target_.brief(device), bytes_text(capacity)));
    }
    return join(parts, ", and ");
  }

  std::string against_tensorflow(const Price& chosen) const {
    const std::string step = "the step takes " + time_text(chosen.time_us);
    if (placed_.excess_bytes > 0)
      return fmt::format("{}, where TensorFlow's placement needs {}", step, shortage(placed_));
    return fmt::format("{}, against {} with TensorFlow's placement", step,
                       time_text(placed_.time_us));
  }

  std::string outcome(const Schedule& schedule, const Price& chosen) const {
    if (chosen.excess_bytes > 0) {
      return fmt::format("The step does not fit, by {}: it needs {}",
                         bytes_text(chosen.excess_bytes), shortage(chosen));
    }
    if (schedule.processors == step_.placed.processors) {
      return fmt::format("With TensorFlow's placement the step takes {}",
                         time_text(chosen.time_us));
    }
    const bool uses_gpu = std::any_of(
        step_.graph.tasks.begin(), step_.graph.tasks.end(),
        [&](const auto& task) { return task.times[schedule.processors[task.group]].run_us > 0; });
    return fmt::format("{}: {}", uses_gpu ? "Some nodes move" : "The CPU wins",
                       against_tensorflow(chosen));
  }

  std::string move_text(NodeId node, int task, DeviceId to, const Price& chosen) const {
    const DeviceId from = placement_.nodes[node].device;
    const DeviceName request = DeviceName::request(placement_.graph.nodes[node].device);
    const bool overruled =
        request.matches(target_.devices()[from]) && !request.matches(target_.devices()[to]);
    const auto time_on = [&](DeviceId device) {
      const auto [run_us, dispatch_us] = step_.graph.tasks[task].times[device];
      return run_us + dispatch_us;
    };
    const std::string own = task < 0 || time_on(from) == time_on(to)
                                ? "It goes with its neighbours"
                                : fmt::format("It takes {} here and {} there",
                                              time_text(time_on(to)), time_text(time_on(from)));
    return fmt::format("It moved from {}{}. {}, and {} (modelled for {}).", target_.brief(from),
                       overruled ? ", overriding its request" : "", own, against_tensorflow(chosen),
                       card_.name);
  }

  const Placement& placement_;
  const Target& target_;
  const Card& card_;
  StepTasks step_;
  Price placed_{};
};

}  // namespace

StepEstimate estimate(const Placement& placement, const Plan& plan, const Card& card,
                      const CostOptions& options) {
  const Comparison comparison(placement, plan, card, options);
  return comparison.describe(comparison.placed());
}

Improvement improve(const Placement& placement, const Plan& plan, const Card& card,
                    const CostOptions& options) {
  Comparison comparison(placement, plan, card, options);
  const Schedule best = comparison.best(options);
  return {comparison.apply(best), comparison.describe(best)};
}

}  // namespace placelab
