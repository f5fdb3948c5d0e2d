#include "tools/analysis/price.h"

#include "tools/analysis/wording.h"

namespace placelab {
namespace {

std::string loops_named(const Analysis& analysis, const std::set<NodeId>& loops) {
  std::vector<std::string_view> names;
  for (const NodeId id : loops) names.push_back(analysis.node(id).name);
  return fmt::format("the loop{} {}", loops.size() > 1 ? "s" : "", some_names(names));
}

void explain_sizes(const Analysis& analysis, std::vector<std::string>& unknowns) {
  std::vector<std::string_view> open;
  for (const SlotId feed : analysis.plan.main.arguments) {
    const Slot& slot = analysis.plan.slots[feed];
    if (has_unknown_size(slot.type)) open.push_back(analysis.node(slot.tensor.node).name);
  }
  // One cause leads to many more, so only the first is named.
  const std::vector<std::string_view> ops = ops_that_lose_shapes(analysis);
  unknowns.push_back(
      !open.empty()
          ? fmt::format("the shape of {} is open (give --batch or --input)", some_names(open))
      : !ops.empty() ? fmt::format("the size of what '{}' gives is unknown", ops[0])
                     : "some tensors have unknown sizes");
}

// Work that the plan does not show.
void explain_hidden_work(const Analysis& analysis, std::vector<std::string>& unknowns) {
  std::set<NodeId> old_loops;
  std::vector<std::string_view> closed;
  for (const NodeId id : analysis.step_nodes) {
    const FlatNode& node = analysis.node(id);
    if (node.op == "LoopCond") old_loops.insert(id);
    const bool opened =
        analysis.placement.graph.sites[node.source.site].expansions.contains(node.source.node);
    if (!opened && !is_dataset(node) && !node.attrs.functions().empty() && !node.inputs.empty())
      closed.push_back(node.name);
  }
  if (!old_loops.empty())
    unknowns.push_back(fmt::format("only one trip is priced of TensorFlow 1's {}",
                                   loops_named(analysis, old_loops).substr(4)));
  if (!closed.empty())
    unknowns.push_back(
        fmt::format("the functions that {} runs are not priced", some_names(closed)));
}

void explain_trips(const Analysis& analysis, const StepTasks& step,
                   std::vector<std::string>& unknowns) {
  if (!step.uncounted_loops.empty())
    unknowns.push_back(fmt::format("the trips of {} are guessed to be {} (give --loop-trips)",
                                   loops_named(analysis, step.uncounted_loops), kDefaultLoopTrips));
  if (!step.early_loops.empty())
    unknowns.push_back(fmt::format("{} may stop before the limit (give --loop-trips)",
                                   loops_named(analysis, step.early_loops)));
  if (!step.cut_loops.empty())
    unknowns.push_back(fmt::format("only the first trip of {} was simulated, for lack of room",
                                   loops_named(analysis, step.cut_loops)));
}

}  // namespace

std::vector<std::string_view> ops_that_lose_shapes(const Analysis& analysis) {
  std::vector<std::string_view> ops;
  for (const NodeId id : analysis.step_nodes) {
    const FlatNode& node = analysis.node(id);
    const auto unknown = [&](Endpoint input) {
      return has_unknown_size(analysis.placement.graph.type(input));
    };
    if (!node.inputs.empty() && node.bodies().empty() && !is_view(node) &&
        std::any_of(node.outputs.begin(), node.outputs.end(), has_unknown_size) &&
        std::none_of(node.inputs.begin(), node.inputs.end(), unknown) && !has(ops, node.op.view()))
      ops.push_back(node.op.view());
  }
  return ops;
}

Profile choose_profile(const ModelOptions& options) {
  return load_profile(options.machine.empty() ? "t4" : options.machine, options.host);
}

std::optional<Profile> asked_profile(const ModelOptions& options) {
  if (options.machine.empty() && options.host.empty()) return std::nullopt;
  return choose_profile(options);
}

PricedStep price_step(const Analysis& analysis, const Profile& profile) {
  const std::optional<int> trips = analysis.options.loop_trips;
  const auto simulate = [&](bool fewest_trips) -> PricedStep {
    StepTasks step = step_tasks(analysis.placement, analysis.plan, profile,
                                {.loop_trips = trips.value_or(kDefaultLoopTrips),
                                 .counted_trips = !trips,
                                 .fewest_trips = fewest_trips,
                                 .as_written = true});
    return {Simulator(step.graph).price(step.placed), std::move(step)};
  };
  PricedStep price = simulate(false);
  const StepTasks& step = price.step;
  if (step.unknown_shapes > 0) explain_sizes(analysis, price.unknowns);
  explain_hidden_work(analysis, price.unknowns);
  const size_t omissions = price.unknowns.size();
  explain_trips(analysis, step, price.unknowns);
  price.is_partial = omissions > 0;
  price.has_guesses = price.unknowns.size() > omissions;
  if (price.fits()) {
    // A loop that stops early only needs less.
    if (!price.is_partial && step.uncounted_loops.empty() && step.cut_loops.empty())
      price.certainly_fits = true;
  } else if (!price.has_guesses || (step.cut_loops.empty() && !simulate(true).fits())) {
    price.certainly_fits = false;
  }
  return price;
}

}  // namespace placelab
