// What was read and assumed, what is doubtful about it, and what stops it from being placed.
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "tools/analysis/chains.h"
#include "tools/analysis/report.h"
#include "tools/analysis/wording.h"

namespace placelab {
namespace {

constexpr size_t kProblemsOfAKind = 10;
constexpr size_t kLinksShown = 8;

// Empty unless the file names a GPU past the target's last.
std::string gpu_shortage(const Placement& placement) {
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
  if (needed == 0) return "";
  return fmt::format("The file needs {}, the target has {}.", counted(needed, "GPU"),
                     placement.target.matching({.type = Symbol("GPU")}).size());
}

void add_problems(Report& report) {
  const Analysis& analysis = *report.analysis;
  const Placement& placement = analysis.placement;
  const std::vector<Problem>& problems = placement.problems;
  const bool soft_helps =
      !analysis.options.soft &&
      place(analysis.imported.graph, placement.target, {.soft = true}).problems.empty();
  report.sections[0].lines.push_back(
      fmt::format("It cannot be placed: there {} {}. {}", problems.size() == 1 ? "is" : "are",
                  counted(std::ssize(problems), "problem"),
                  analysis.options.soft ? "Soft placement does not help."
                  : soft_helps          ? "Soft placement would place it."
                                        : "Soft placement would not place it."));

  // A missing device is often asked for by thousands, which must not bury the other problems.
  Chains chains(placement);
  std::vector<std::vector<std::string>> links;
  std::map<std::pair<std::string_view, std::string_view>, size_t> kinds;
  std::vector<Section> sections;
  std::map<size_t, std::string> last_fixes;  // By section, so that none is said again and again.
  for (const Problem& problem : problems) {
    const FlatNode& culprit = analysis.node(problem.node);
    const bool by_request = problem.code == "missing_device" || problem.code == "malformed_device";
    const auto [kind, added] =
        kinds.try_emplace({problem.code, by_request ? culprit.device.view() : ""}, sections.size());
    if (added)
      sections.push_back(
          {"Problem: " + problem.code, {}, by_request ? kProblemsOfAKind : 10 * kProblemsOfAKind});
    std::vector<std::string>& lines = sections[kind->second].lines;
    lines.push_back(problem.message);
    const std::vector<std::string>& chain =
        links.emplace_back(chains.sentences(problem.ends[0], problem.ends[1]));
    if (!chain.empty()) {
      const auto shown = std::span(chain).first(std::min(chain.size(), kLinksShown));
      lines.push_back(fmt::format("  Chain: {}{}.", join(shown, "; "),
                                  chain.size() > shown.size()
                                      ? fmt::format("; and {} more", chain.size() - shown.size())
                                      : ""));
    }
    std::string fix = "  Fix: " + problem.fix;
    if (std::exchange(last_fixes[kind->second], fix) != fix) lines.push_back(std::move(fix));
  }
  for (Section& section : sections) report.add(std::move(section));
  report.details.emplace_back([soft_helps, links = std::move(links)](Json& out) {
    out["soft_would_place"] = soft_helps;
    for (size_t i = 0; i < links.size(); ++i) out["problems"][i]["chain"] = links[i];
  });
}

}  // namespace

Report open_report(std::shared_ptr<const Analysis> analysis) {
  Report report{.placed = analysis->placed(), .analysis = std::move(analysis)};
  const Analysis& model = *report.analysis;
  const Target& target = model.placement.target;
  report.add(
      {"",
       {fmt::format("{}{}on {}, with {} placement.", model.path,
                    fmt::format(fmt::runtime(model.path.empty() ? "A {} " : " ({}) "), model.kind),
                    target.listing(), model.options.soft ? "soft" : "strict"),
        fmt::format("This is the placement of TensorFlow {} ({}), before Grappler.",
                    target.catalog().version, target.catalog().build)}});
  if (std::string shortage = gpu_shortage(model.placement); !shortage.empty())
    report.sections[0].lines.push_back(std::move(shortage));
  if (!report.placed) add_problems(report);
  return report;
}

void abbreviate(Report& report) {
  for (Section& section : std::span(report.sections).subspan(1)) {
    for (std::string& line : section.lines) line = abbreviated(std::move(line));
  }
}

void add_warnings(Report& report, const Edits& edits) {
  const Imported& imported = report.analysis->imported;
  std::vector<std::string> lines = imported.warnings;
  for (const auto& [node, label] : imported.dangling) {
    lines.push_back(
        fmt::format("'{}' is colocated with '{}', which does not exist. The placer accepts that, "
                    "and import_graph_def refuses it; fix drops the link.",
                    node, label));
  }
  const Placement& placement = report.analysis->placement;
  const std::vector<NodeId>& step = report.analysis->step_nodes;
  const auto task_of = [&](NodeId id) {
    return placement.target.devices()[placement.nodes[id].device].task_only();
  };
  if (std::any_of(step.begin(), step.end(),
                  [&](NodeId id) { return task_of(id) != task_of(step[0]); })) {
    lines.emplace_back(
        "The step spans tasks. Transfers over the network are neither listed nor priced, and all "
        "CPUs count as one host.");
  }
  const auto pins_variable = [&](const Edits::value_type& edit) {
    return edit.first.function.empty() && edit.second.device &&
           imported.graph[imported.graph.find(edit.first.node)].op == "VarHandleOp";
  };
  if (report.analysis->kind.ends_with("SavedModel") &&
      std::any_of(edits.begin(), edits.end(), pins_variable)) {
    lines.emplace_back(
        "A session and TensorFlow Serving follow the variables' new devices. tf.saved_model.load "
        "does not: it makes them anew, under the tf.device scope around it, or on the devices "
        "saved with a variable policy.");
  }
  report.details.emplace_back([lines](Json& out) { out["warnings"] = lines; });
  report.add({"Warnings", std::move(lines), 10});
}

}  // namespace placelab
