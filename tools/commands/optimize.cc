
#include "core/cost/first_guesses.h"
#include "core/cost/search.h"
#include "core/cost/task_groups.h"
#include "tools/analysis/analyses.h"
#include "tools/analysis/grouped.h"
#include "tools/analysis/price.h"
#include "tools/analysis/wording.h"
#include "tools/commands/changes.h"
#include "tools/commands/commands.h"
#include "tools/commands/conclude.h"
#include "tools/commands/device_requests.h"

namespace placelab {
namespace {

constexpr std::int64_t kEffort = 100'000'000;

// The file with some edits, as TensorFlow would really place it.
struct Candidate {
  Edits edits;
  std::shared_ptr<PlacedModel> model;
  PricedStep price;
};

Candidate try_edits(const ModelFile& file, const PlacedModel& before, const Card& card,
                    Edits edits) {
  auto model = std::make_shared<PlacedModel>(file, before.options, before.placement.target, edits);
  PricedStep price = price_step(*model, card);
  return {std::move(edits), std::move(model), std::move(price)};
}

std::vector<DeviceId> devices_under(const StepTasks& step, const Schedule& schedule) {
  std::vector<DeviceId> devices;
  for (const int group : step.node_groups)
    devices.push_back(group < 0 ? kNoDevice : schedule.processors[group]);
  return devices;
}

// What a person would put a scope around: layers, or else variables and the ops that do some work.
std::string advice(const PlacedModel& model, const std::vector<NodeId>& ids) {
  const Layers& layers = model.layers();
  std::vector<NodeId> scoped;
  std::vector<std::string_view> variables;
  std::vector<std::string_view> ops;
  for (const NodeId id : ids) {
    const FlatNode& node = model.node(id);
    if (node.is_variable()) {
      variables.push_back(node.name);
    } else if (does_work(node)) {
      layers.of(id).name.empty() ? ops.push_back(node.name) : scoped.push_back(id);
    }
  }
  std::vector<std::string> parts;
  if (!variables.empty())
    parts.push_back(fmt::format("the creation of the variable{} {}",
                                variables.size() > 1 ? "s" : "", some_names(variables)));
  if (!scoped.empty()) {
    const std::vector<std::string> names = layers.names(scoped);
    const std::set<std::string_view> touched(names.begin(), names.end());
    const size_t all =
        model
            .running([&](NodeId id) {
              return does_work(model.node(id)) && touched.contains(layers.of(id).name);
            })
            .size();
    std::vector<std::string> kinds;
    for (const Nodes& group : grouped(scoped, [&](NodeId id) { return model.node(id).op.view(); }))
      kinds.push_back(model.node(group[0]).op.str());
    parts.push_back(all <= scoped.size()
                        ? layers.subject(scoped)
                        : fmt::format("the {} ops of {}", listed(kinds), layers.subject(scoped)));
  }
  // Beside layers, an op with no scope is Keras's own.
  if (!ops.empty() && (parts.empty() || !model.options.live.is_keras_model()))
    parts.push_back(some_names(ops));
  return parts.empty() ? fmt::format("'{}'", model.node(ids[0]).name) : join(parts, ", and ");
}

void find_moves(Report& report, const PlacedModel& before, const StepTasks& step,
                std::vector<Change> changes, double gain_us) {
  const PlacedModel& after = *report.model;
  // That is one scope to a person, however many pieces it is to the search.
  const bool whole =
      (changes.size() > 1 || after.options.live.is_keras_model()) &&
      after
          .running([&](NodeId id) {
            const FlatNode& node = after.node(id);
            return after.placement.nodes[id].device != 0 && (does_work(node) || node.is_variable());
          })
          .empty();
  for (; whole && changes.size() > 1; changes.pop_back()) {
    changes[0].groups.insert(changes[0].groups.end(), changes.back().groups.begin(),
                             changes.back().groups.end());
    changes[0].gain_us = gain_us;
  }
  std::vector<int> positions(step.graph.groups.size(), -1);
  for (int i = 0; i < std::ssize(changes); ++i) {
    for (const int group : changes[i].groups) positions[group] = i;
  }
  std::vector<std::vector<NodeId>> members(changes.size());
  std::vector<NodeId> nodes = after.step_nodes;
  const std::vector<bool> in_step = after.marks(nodes);
  // A variable that the step does not use may still be in its way.
  std::copy_if(
      step.task_nodes.begin(), step.task_nodes.end(), std::back_inserter(nodes),
      [&](NodeId id) { return id != kNoNode && !in_step[id] && !after.node(id).generated; });
  for (const NodeId id : nodes) {
    const int position = step.node_groups[id] < 0 ? -1 : positions[step.node_groups[id]];
    const bool moved = after.placement.nodes[id].device != before.placement.nodes[id].device;
    if (position >= 0 && moved && after.node(id).within == kNoNode) members[position].push_back(id);
  }
  Move inner{.advice =
                 "Some of the gain needs a custom train_step: those ops are Keras's own, outside "
                 "any layer."};
  for (size_t i = 0; i < changes.size(); ++i) {
    if (members[i].empty()) continue;
    const Change& change = changes[i];
    const std::string device = after.placement.target.brief(change.processor);
    // A cluster moves only as a whole.
    const NodeId entry = after.placement.entry;
    const bool is_all =
        entry != kNoNode && (whole || (has(members[i], entry) && after.node(entry).compiled));
    if (!is_all && after.options.live.is_keras_model() &&
        std::none_of(members[i].begin(), members[i].end(),
                     [&](NodeId id) { return after.layers().of(id).is_keras; })) {
      inner.nodes.insert(inner.nodes.end(), members[i].begin(), members[i].end());
      inner.device = change.processor;
      continue;
    }
    std::string what = (whole ? "the whole step, including " : "") + advice(after, members[i]);
    if (is_all)
      what = after.options.live.is_keras_model()
                 ? "the creation of the model, and the call that runs it"
                 : "the call of the function, and the creation of its variables";
    Move& move = report.moves.emplace_back(
        Move{members[i], change.processor,
             fmt::format("Put `with tf.device(\"{}{}\"):` around {}.",
                         device.starts_with('/') ? "" : "/", device, what)});
    if (!change.priced) continue;
    move.gain_us = change.gain_us;
    move.gain = change.gain_bytes > 0 ? fmt::format("Without that, the step would lack {}.",
                                                    bytes_text(change.gain_bytes))
                                      : fmt::format("That saves {}.", time_text(change.gain_us));
  }
  if (!inner.nodes.empty()) report.moves.push_back(std::move(inner));
}

// A moved node would otherwise say only that it asked.
void give_reasons(Placement& after, const Placement& before, bool for_memory) {
  for (NodeId id = 0; id < after.graph.size(); ++id) {
    Assignment& assignment = after.nodes[id];
    if (assignment.reason.code == ReasonCode::requested &&
        assignment.device != before.nodes[id].device)
      assignment.reason = {for_memory ? ReasonCode::memory : ReasonCode::cost};
  }
}

// A move may take a node to a kernel that refuses it, or a variable out of a cluster's reach.
size_t count_risks(const Report& report) {
  return report.with(Severity::error).size() + report.with("kernel_may_refuse").size();
}

// If it finds a better placement, the report is then on that, whose price it returns.
std::optional<PricedStep> improve(Report& report, const ModelFile& file, PricedStep& original,
                                  const Card& card, bool override,
                                  const std::function<void(double)>& progress) {
  const std::shared_ptr<const PlacedModel> before = report.model;
  StepTasks& step = original.step;
  limit_groups(step, before->placement, override);
  Schedule found = search(step.graph, {step.placed, kEffort, progress}).schedule;

  // A file cannot say everything that the search can, so each schedule is judged by what the placer
  // makes of its requests. All on the CPU is the easiest to say.
  std::optional<Candidate> best;
  std::vector<Change> changes;
  Simulator simulator(step.graph);
  for (Schedule schedule : {std::move(found), all_on(step.graph, 0)}) {
    const Score rival = best ? best->price : original;
    if (simulator.score(schedule) >= rival) continue;
    std::vector<Change> own = changes_that_matter(step.graph, step.placed, schedule, kEffort / 4);
    if (own.empty()) continue;
    Candidate candidate =
        try_edits(file, *before, card, requests_for(file, *before, devices_under(step, schedule)));
    // A gain within the range of the estimate may not be there at all. Python's time is the same in
    // both.
    const bool is_clear =
        !original.fits() || candidate.price.time_us - original.python_us <
                                original.range_around(original.time_us - original.python_us)[0];
    if (candidate.price >= rival || !is_clear ||
        count_risks(rules::open_report(report.command, candidate.model, file)) >
            count_risks(report))
      continue;
    best = std::move(candidate);
    changes = std::move(own);
  }

  report.comparison->cpu = score_on_cpu(step, before->placement);
  if (!best) return std::nullopt;
  give_reasons(best->model->placement, before->placement, !original.fits());
  Alternatives comparison = *report.comparison;
  comparison.best = best->price;
  report = rules::open_report(Report::Command::optimize, best->model, file);
  report.comparison = comparison;
  report.edits = std::move(best->edits);
  find_moves(report, *before, step, std::move(changes), original.time_us - best->price.time_us);
  list_changes(report, *before);
  return std::move(best->price);
}

}  // namespace

Report optimize(const ModelFile& file, const ModelOptions& options, bool override,
                const std::function<void(double)>& progress) {
  const Card card = choose_card(options);
  const Target target = make_target(options);
  const auto before = std::make_shared<PlacedModel>(file, options, target);
  Report report = rules::open_report(Report::Command::optimize, before, file);
  if (report.placed()) {
    PricedStep original = price_step(*before, card);
    report.comparison = {original, std::nullopt, original};
    std::optional<PricedStep> better;
    // No advice may rest on what is not known.
    if (original.unknowns.empty() && report.runs())
      better = improve(report, file, original, card, override, progress);
    break_down(report, better ? *better : original, card);
  }
  conclude(report, {report, file, &card});
  return report;
}

}  // namespace placelab
