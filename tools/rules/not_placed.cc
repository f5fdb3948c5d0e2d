// What stops a model from being placed, or from running.
#include <unordered_set>

#include "tools/analysis/analyses.h"
#include "tools/analysis/chains.h"

namespace placelab {
namespace {

// 0 unless the file names a GPU past the target's last.
std::int64_t gpus_needed(const Placement& placement) {
  std::unordered_set<Symbol, Symbol::Hash> requests;
  // A function's requests are softened, so the file does not need what they name.
  for (const NodeId id : placement.graph.sites[0].nodes)
    requests.insert(placement.graph.nodes[id].device);
  for (const Problem& problem : placement.problems) {
    const DeviceName request = DeviceName::request(placement.graph.nodes[problem.node].device);
    if (!placement.target.matching(request.task_only()).empty())
      requests.insert(placement.graph.nodes[problem.node].device);
  }
  std::int64_t needed = 0;
  for (const Symbol text : requests) {
    const DeviceName request = DeviceName::request(text);
    const DeviceName gpu{.type = Symbol("GPU"), .id = request.id};
    if (request.type == "GPU" && placement.target.matching(gpu).empty())
      needed = std::max({needed, std::int64_t{request.id} + 1, std::int64_t{1}});
  }
  return needed;
}

void warn_if_only_soft(Report& report) {
  const PlacedModel& model = *report.model;
  const Placement& placement = model.placement;
  if (!model.options.soft || placement.entry != kNoNode) return;
  const auto is_overruled = [&](NodeId id) {
    const Symbol request = model.node(id).device;
    return !request.empty() && !DeviceName::request(request).matches(
                                   placement.target.devices()[placement.nodes[id].device]);
  };
  const auto is_broken = [&](const Tie& tie) {
    return placement.nodes[tie.user].device != placement.nodes[tie.other].device;
  };
  // Placing again takes long, and if soft placement did nothing it is not needed.
  const std::vector<NodeId>& top = placement.graph.sites[0].nodes;
  if (std::none_of(top.begin(), top.end(), is_overruled) &&
      std::none_of(placement.ties.begin(), placement.ties.end(), is_broken))
    return;
  if (place(model.imported.graph, placement.target).problems.empty()) return;
  report.findings.push_back({"needs_soft_placement", Severity::warning,
                             fmt::format("The model needs soft placement. {}", kSoftLoaders)});
}

}  // namespace

Report open_report(Report::Command command, std::shared_ptr<const PlacedModel> model) {
  const Placement& placement = model->placement;
  Report report{.command = command, .gpus_needed = gpus_needed(placement)};
  report.soft_would_place = !model->placed() && !model->options.soft &&
                            place(model->imported.graph, placement.target,
                                  {.soft = true, .entry = model->place_options().entry})
                                .problems.empty();
  report.model = std::move(model);
  if (report.placed()) {
    find_xla_failures(report);
    find_refusals(report);
    warn_if_only_soft(report);
    return report;
  }
  Chains chains(placement);
  for (const Problem& problem : placement.problems) {
    report.findings.push_back({problem.code,
                               Severity::error,
                               problem.message,
                               {problem.node},
                               chains.sentences(problem.ends[0], problem.ends[1]),
                               problem.fix});
    if (placement.graph.nodes[problem.node].op.is(Trait::cudnn_recurrent) &&
        placement.target.types().size() == 1)
      report.findings.back().fix =
          "Load it on a GPU, or export it again with use_cudnn=False on each LSTM and GRU layer.";
  }
  return report;
}

}  // namespace placelab
