#include <nlohmann/json.hpp>

#include "core/cost/first_guesses.h"
#include "core/cost/search.h"
#include "core/cost/task_groups.h"
#include "tools/analysis/changes.h"
#include "tools/analysis/commands.h"
#include "tools/analysis/device_requests.h"
#include "tools/analysis/price.h"
#include "tools/analysis/report.h"
#include "tools/analysis/wording.h"

namespace placelab {
namespace {

constexpr std::int64_t kEffort = 100'000'000;

// The file with some edits, as TensorFlow would really place it.
struct Candidate {
  Edits edits;
  std::shared_ptr<Analysis> analysis;
  PricedStep price;
};

Candidate try_edits(const ModelFile& file, const ModelOptions& options, const Target& target,
                    const Profile& profile, Edits edits) {
  auto analysis = std::make_shared<Analysis>(file, options, target, edits);
  PricedStep price = price_step(*analysis, profile);
  return {std::move(edits), std::move(analysis), std::move(price)};
}

std::vector<DeviceId> devices_under(const StepTasks& step, const Schedule& schedule) {
  std::vector<DeviceId> devices;
  for (const int group : step.node_groups)
    devices.push_back(group < 0 ? kNoDevice : schedule.processors[group]);
  return devices;
}

std::string outcome(const Score& score) {
  return score.fits() ? time_text(score.time_us)
                      : fmt::format("does not fit, by {}", bytes_text(score.excess_bytes));
}

void add_comparison(Report& report, const Score& before, const std::optional<Score>& cpu,
                    const Score& after, const Profile& profile) {
  const std::string gain =
      after >= before  ? ", which is TensorFlow's"
      : !before.fits() ? ""
                       : fmt::format(", {:.3g} times as fast", before.time_us / after.time_us);
  report.add(
      {fmt::format("T{}, modelled for {}", report.analysis->step.title.substr(1), profile.name),
       {"TensorFlow's placement  " + outcome(before),
        "All on the CPU          " + (cpu ? outcome(*cpu) : "an op has no CPU kernel"),
        "The best found          " + outcome(after) + gain}});
  const auto entry = [](const std::optional<Score>& score) {
    return Json{{"time_us", score ? Json(score->time_us) : Json()},
                {"fits", score && score->fits()}};
  };
  report.details.emplace_back(
      [all = Json{{"tensorflow", entry(before)}, {"cpu", entry(cpu)}, {"best", entry(after)}}](
          Json& out) { out["comparison"] = all; });
}

Proposal without_advice(std::shared_ptr<const Analysis> analysis, const PricedStep& price,
                        const Profile& profile) {
  Report report = open_report(analysis);
  const Json own{{"time_us", price.time_us},
                 {"fits", price.certainly_fits ? Json(*price.certainly_fits) : Json()}};
  report.details.emplace_back([own](Json& out) {
    out["comparison"] = {
        {"tensorflow", own}, {"cpu", {{"time_us", nullptr}, {"fits", nullptr}}}, {"best", own}};
    out["moves"] = Json::array();
  });
  add_price(report, price, profile);
  report.sections[0].lines.emplace_back("Any advice would rest on that, so there is none.");
  abbreviate(report);
  add_changes(report, *analysis, {}, 0);
  add_warnings(report);
  return {std::move(report)};
}

// What a person would put a scope around: variables, and else the ops that do some work.
std::string advice(const Analysis& analysis, const std::vector<NodeId>& ids) {
  std::vector<std::string_view> variables;
  std::vector<std::string_view> ops;
  for (const NodeId id : ids) {
    const FlatNode& node = analysis.node(id);
    if (node.is_variable()) variables.push_back(node.name);
    if (!node.inputs.empty() && (node.is_call() || !is_view(node))) ops.push_back(node.name);
  }
  if (variables.empty() && ops.empty()) ops.push_back(analysis.node(ids[0]).name);
  std::vector<std::string> parts;
  if (!variables.empty())
    parts.push_back(fmt::format("the making of the variable{} {}", variables.size() > 1 ? "s" : "",
                                some_names(variables)));
  if (!ops.empty())
    parts.push_back(ops.size() <= 3
                        ? some_names(ops)
                        : fmt::format("{}, from '{}' to '{}'", counted(std::ssize(ops), "op"),
                                      ops.front(), ops.back()));
  return join(parts, ", and ");
}

void add_moves(Report& report, const Analysis& before, const StepTasks& step,
               std::vector<Change> changes, double gain_us) {
  const Analysis& after = *report.analysis;
  // That is one scope to a person, however many pieces it is to the search.
  const bool whole = changes.size() > 1 &&
                     std::all_of(after.step_nodes.begin(), after.step_nodes.end(), [&](NodeId id) {
                       return after.placement.nodes[id].device == 0 || is_view(after.node(id));
                     });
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
  Section section{"What to move", {}, 8};
  Json moves = Json::array();
  for (size_t i = 0; i < changes.size(); ++i) {
    if (members[i].empty()) continue;
    const Change& change = changes[i];
    const std::string device = after.placement.target.brief(change.processor);
    const std::string text = fmt::format(
        "Put `with tf.device(\"{}{}\"):` around {}.", device.starts_with('/') ? "" : "/", device,
        (whole ? "the whole step, and so " : "") + advice(after, members[i]));
    section.lines.push_back(text);
    if (change.priced)
      section.lines.push_back(change.gain_bytes > 0
                                  ? fmt::format("  Without that, the step would lack {}.",
                                                bytes_text(change.gain_bytes))
                                  : fmt::format("  That saves {}.", time_text(change.gain_us)));
    Json names = Json::array();
    for (const NodeId id : members[i]) names.push_back(after.node(id).name);
    moves.push_back({{"device", after.placement.target.full_name(change.processor).view()},
                     {"nodes", names},
                     {"advice", text},
                     {"gain_us", change.priced ? Json(change.gain_us) : Json()}});
  }
  report.add(moves.empty() ? Section{"", {"Nothing is worth moving."}} : std::move(section));
  report.details.emplace_back([moves = std::move(moves)](Json& out) { out["moves"] = moves; });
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

}  // namespace

Proposal optimize(const ModelFile& file, const ModelOptions& options, bool override,
                  const std::function<void(double)>& progress) {
  const Profile profile = choose_profile(options);
  const Target target = make_target(options);
  const auto before = std::make_shared<Analysis>(file, options, target);
  if (!before->placed()) {
    Report report = open_report(before);
    report.add({"", {"Run fix first, or allow soft placement."}});
    add_warnings(report);
    return {std::move(report)};
  }
  PricedStep original = price_step(*before, profile);
  if (!original.unknowns.empty()) return without_advice(before, original, profile);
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
    Candidate candidate = try_edits(file, options, target, profile,
                                    requests_for(file, *before, devices_under(step, schedule)));
    if (candidate.price >= rival) continue;
    best = std::move(candidate);
    changes = std::move(own);
  }

  if (const std::vector<std::string>& others = before->step.other_signatures;
      best && !others.empty()) {
    best->analysis->imported.warnings.push_back(
        fmt::format("Only this step was priced. The moves may slow the other signatures, {}.",
                    some_names(others)));
  }
  if (best) give_reasons(best->analysis->placement, before->placement, !original.fits());
  Proposal result{open_report(best ? best->analysis : before), best ? best->edits : Edits()};
  Report& report = result.report;
  const PricedStep& price = best ? best->price : original;
  add_comparison(report, original, score_on_cpu(step, before->placement), price, profile);
  add_moves(report, *before, step, std::move(changes), original.time_us - price.time_us);
  add_price(report, price, profile);
  abbreviate(report);
  add_changes(report, *before, result.edits, 0);
  add_warnings(report, result.edits);
  return result;
}

}  // namespace placelab
