// The answer in a sentence or two, and the order of the findings under it.
#include "tools/analysis/analyses.h"
#include "tools/analysis/costs.h"
#include "tools/analysis/grouped.h"
#include "tools/analysis/wording.h"

namespace placelab {
namespace {

using Command = Report::Command;

void locate(Report& report, const ModelFile& file) {
  const PlacedModel& model = *report.model;
  const FlatGraph& graph = model.placement.graph;
  std::optional<std::map<NodeKey, std::string>> lines;
  for (Finding& finding : report.findings) {
    if (finding.layers.empty() && !finding.nodes.empty())
      finding.layers = model.layers().names(finding.nodes);
    for (const LiveFacts::Scope& scope : model.options.live.scopes) {
      if (finding.line.empty() && !finding.layers.empty() && scope.layer == finding.layers[0])
        finding.line = scope.line;
    }
    if (!finding.line.empty() || finding.nodes.empty()) continue;
    const Source source = graph.nodes[finding.nodes[0]].source;
    if (!lines) lines = file.source_lines();
    if (source.node == kNoNode) continue;
    if (const auto found = lines->find(key_of(graph, source)); found != lines->end())
      finding.line = found->second;
  }
}

// What stops the step comes first, then what has no price, then the costliest. Mixed precision is
// a chance and no fault, so it is the last warning.
void rank(std::vector<Finding>& findings) {
  const auto key = [](const Finding& finding) {
    const int tier = finding.code == kOutOfMemory        ? 0
                     : finding.code == kUnknownCost      ? 4
                     : finding.code == kNoMixedPrecision ? 3
                     : finding.cost_us                   ? 2
                                                         : 1;
    return std::tuple(finding.severity, tier, -finding.cost_us.value_or(0));
  };
  std::stable_sort(findings.begin(), findings.end(),
                   [&](const Finding& a, const Finding& b) { return key(a) < key(b); });
}

std::string step_name(const PlacedModel& model) {
  return "the " + (model.options.live.step.empty() ? "step" : model.options.live.step);
}

std::string why_not_placed(const Report& report) {
  const PlacedModel& model = *report.model;
  const Target& target = model.placement.target;
  const std::string cause =
      report.gpus_needed > 0
          ? fmt::format("it needs {}, and the machine has {}", counted(report.gpus_needed, "GPU"),
                        target.matching({.type = Symbol("GPU")}).size())
          : "it has " + counted(std::ssize(model.placement.problems), "problem");
  return fmt::format(
      "TensorFlow cannot assign a device to every op: {}. {}", cause,
      report.command == Command::fix
          ? "No change of devices or colocation can solve that, so nothing is written."
          : report.on_soft_placement());
}

std::string where_it_runs(const Report& report) {
  const PlacedModel& model = *report.model;
  const Placement& placement = model.placement;
  const std::string step = step_name(model);
  if (model.options.live.is_dataset())
    return "the pipeline runs on the CPU, as tf.data always does";
  if (!report.runs_if_it_fits()) return step + " will fail when it runs";
  if (report.price && report.price->certainly_fits == false)
    return step + (report.price->is_tight ? " is close to the memory limit, and may not fit"
                                          : " does not fit in memory");
  if (placement.target.types().size() == 1)
    return step + " runs on the CPU, as the machine has no GPU";
  const Nodes work = model.running([&](NodeId id) { return is_step_work(model.node(id)); });
  if (work.empty()) return step + " computes nothing but constants and reshapes";
  Nodes off_cpu = work;
  std::erase_if(off_cpu, [&](NodeId id) { return model.on_cpu(id); });
  if (off_cpu.empty()) return step + " runs on the CPU, and not on the GPU";
  const auto devices = grouped(off_cpu, [&](NodeId id) { return placement.nodes[id].device; });
  const DeviceId first = placement.nodes[off_cpu[0]].device;
  const Symbol type = placement.target.devices()[first].type;
  const std::string where = devices.size() > 1 ? counted(std::ssize(devices), type.view())
                            : placement.target.matching({.type = type}).size() > 1
                                ? placement.target.brief(first)
                                : "the " + type.str();
  const auto on_host = std::ssize(work) - std::ssize(off_cpu);
  if (on_host > 0)
    return fmt::format("{} runs on {}, except for {} on the CPU", step, where,
                       counted(on_host, "op"));
  const bool only_reports = !report.with(kPythonInStep).empty() || !report.with(kHostInt32).empty();
  const bool compiled =
      std::all_of(work.begin(), work.end(), [&](NodeId id) { return model.node(id).compiled; });
  return fmt::format("{}{} {} on {}{}", only_reports ? "" : "all of ", step,
                     only_reports ? "is placed" : "runs", where,
                     compiled ? ", compiled by XLA" : "");
}

std::string what_optimize_found(const Report& report) {
  const auto& [before, cpu, after] = *report.comparison;
  if (!report.price->unknowns.empty()) return "there is no advice";
  if (report.edits.empty())
    return before.fits() ? "nothing is worth moving"
                         : "the step does not fit, and no placement was found that does";
  const std::string moves = counted(std::ssize(report.with(kMove)), "move");
  if (before.fits())
    return fmt::format("{} would make the step {} as fast", moves,
                       times(before.time_us / after.time_us));
  return fmt::format("the step does not fit, and {} would {}", moves,
                     after.fits() ? "make it fit" : "only bring it nearer");
}

std::string verdict_of(const Report& report) {
  constexpr size_t kGists = 3;
  if (!report.placed()) return why_not_placed(report);
  const std::string state =
      report.command == Command::fix
          ? fmt::format("{}{}",
                        report.edits.empty()
                            ? "every op already gets a device, so nothing changes"
                            : fmt::format("with {}, every op gets a device",
                                          counted(std::ssize(report.changes), "change")),
                        report.runs() ? "" : ", but it will fail when it runs")
      : report.command == Command::optimize && report.runs() ? what_optimize_found(report)
                                                             : where_it_runs(report);
  std::vector<std::string> gists;
  const Severity least =
      report.model->options.live.pipeline.empty() ? Severity::warning : Severity::note;
  for (const Finding& finding : report.findings) {
    const bool matters = finding.severity <= (finding.nodes.empty() ? least : Severity::warning) ||
                         finding.is_always_news;
    const bool is_news = report.runs_if_it_fits() ? matters : finding.severity == Severity::error;
    if (is_news && !finding.gist.empty() && !has(gists, finding.gist) &&
        (gists.size() < kGists || finding.is_always_news))
      gists.push_back(finding.gist);
  }
  std::string verdict = sentence(state);
  if (report.price && !report.price->mismatch.empty()) verdict += " " + report.price->mismatch;
  if (!gists.empty()) verdict += " " + sentence(join(gists, "; "));
  const PlacedModel& model = *report.model;
  if (const auto batch = model.shown_batch();
      batch && model.options.batch && batch != model.options.batch && model.options.inputs.empty())
    verdict += fmt::format(" The model's batch is fixed at {}, so this is not for a batch of {}.",
                           *batch, *model.options.batch);
  for (const std::string& part : model.options.live.not_examined) verdict += " " + part;
  return verdict;
}

}  // namespace

void conclude(Report& report, const ModelFile& file) {
  if (report.price && !report.price->unknowns.empty() && report.runs_if_it_fits()) {
    advise(report,
           {.code = kUnknownCost,
            .title = fmt::format("The step's time and memory are not known: {}.",
                                 join(report.price->unknowns, "; ")),
            .gist = "its time and memory are not known, as " + report.price->unknowns[0],
            .is_always_news = true},
           true);
  }
  add_version_advice(report);
  locate(report, file);
  rank(report.findings);
  report.verdict = abbreviated(verdict_of(report));
}

}  // namespace placelab
