#include "tools/render/layout.h"

#include "tools/analysis/wording.h"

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
  if (report.trace) {
    add_trace(layout, report);
  } else if (report.command == Command::fix) {
    layout.add(counted(std::ssize(report.changes), "change"), 50, report.changes, change_text);
  } else if (report.placed()) {
    add_step(layout, report);
  } else if (whole && report.command == Command::optimize) {
    layout.add({"", {std::string(kFixFirst)}});
  }
  return layout;
}

}  // namespace placelab
