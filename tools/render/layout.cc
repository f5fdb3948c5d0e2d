#include "tools/render/layout.h"

#include "tools/analysis/wording.h"
#include "tools/rules/table.h"

namespace placelab {
namespace {

using Command = Report::Command;

Section headline(const Report& report) {
  const PlacedModel& model = *report.model;
  const Target& target = model.placement.target;
  std::vector<std::string> lines = {
      fmt::format("{}{}on {}, with {}.", model.path,
                  fmt::format(fmt::runtime(model.path.empty() ? "A {} " : " ({}) "), model.kind),
                  target.listing(), model.placement_mode()),
      fmt::format("This is what TensorFlow {} ({}) runs, {} Grappler.", catalog_of(target).version,
                  catalog_of(target).build, model.options.grappler ? "after" : "without")};
  if (report.gpus_needed > 0)
    lines.push_back(fmt::format("The file needs {}, and the machine has {}.",
                                counted(report.gpus_needed, "GPU"),
                                target.matching({.type = Symbol("GPU")}).size()));
  if (const auto problems = std::ssize(model.placement.problems); problems > 0)
    lines.push_back(fmt::format("It cannot be placed: there {} {}. {}",
                                problems == 1 ? "is" : "are", counted(problems, "problem"),
                                report.on_soft_placement()));
  if (report.soft_would_place && model.placement.entry == kNoNode && !model.options.strict)
    lines.emplace_back(kSoftLoaders);
  if (report.placed() && !report.runs()) lines.emplace_back("It will fail when it runs.");
  if (report.price && !report.price->unknowns.empty()) {
    lines.push_back(abbreviated(fmt::format("The step's time and memory are not known: {}.",
                                            join(report.price->unknowns, "; "))));
    if (report.comparison) lines.emplace_back("Any advice would rest on that, so there is none.");
  }
  if (report.command == Command::fix)
    lines.emplace_back(
        !report.placed()
            ? "No change of devices or colocation can solve that, so nothing is written."
        : report.edits.empty() ? "Every op already gets a device, so nothing changes."
                               : "With these changes, every op gets a device.");
  return {"", std::move(lines)};
}

void add_step(Layout& layout, const Report& report) {
  if (report.command == Command::explain) add_placement(layout, report);
  if (report.comparison && report.price->unknowns.empty() && report.runs())
    add_advice(layout, report);
  report.price ? add_price(layout, report) : add_copies(layout, *report.model);
  for (Section& section : std::span(layout.sections).subspan(1)) {
    for (std::string& line : section.lines) line = abbreviated(std::move(line));
  }
}

}  // namespace

std::string change_text(const FieldChange& change) {
  const auto& [function, name] = change.node;
  const std::string node = fmt::format(
      "'{}'{}", name, function.empty() ? "" : fmt::format(" in the function '{}'", function));
  if (!change.is_device)
    return fmt::format("{} is no longer colocated with '{}'.", node, change.from);
  if (change.to.empty()) return fmt::format("{} is no longer pinned to {}.", node, change.from);
  return fmt::format("{} asks for {}{}.", node, change.to,
                     change.from.empty() ? "" : ", instead of " + change.from);
}

Layout lay_out(const Report& report, bool whole) {
  Layout layout{whole, {headline(report)}};
  add_problems(layout, report);
  layout.add("Warnings", 10, rules::doubts(report),
             [](const Finding* warning) { return abbreviated(with_fix(*warning)); });
  if (report.trace) {
    add_trace(layout, report);
  } else if (report.command == Command::fix) {
    layout.add(counted(std::ssize(report.changes), "change"), 50, report.changes, change_text);
  } else if (report.placed()) {
    add_step(layout, report);
  } else if (report.command == Command::optimize) {
    layout.add({"", {"Run fix first, or allow soft placement."}});
  }
  if (report.output && report.output->written) {
    Section written{"", report.output->other_graphs};
    written.lines.insert(written.lines.begin(), "Wrote " + report.output->path);
    layout.add(std::move(written));
  }
  return layout;
}

}  // namespace placelab
