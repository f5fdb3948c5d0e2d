// A step's copies, where they are not priced.
#include "tools/analysis/report.h"
#include "tools/analysis/wording.h"

namespace placelab {

std::string copy_text(const Analysis& analysis, const Step& copy) {
  const Placement& placement = analysis.placement;
  const Slot& from = analysis.plan.slots[copy.inputs[0]];
  const Slot& to = analysis.plan.slots[copy.outputs[0]];
  const std::optional<std::int64_t> bytes = from.type.bytes();
  const bool hidden = copy.node != kNoNode && to.memory == kHostMemory &&
                      !placement.target.is_cpu(placement.nodes[copy.node].device);
  return fmt::format(
      "'{}', {}, from {} to {} {}{}", placement.graph.tensor_name(from.tensor),
      bytes ? bytes_text(static_cast<double>(*bytes)) : to_string(from.type),
      placement.target.brief(from.device), placement.target.brief(to.device),
      copy.node == kNoNode ? "as a result" : fmt::format("for '{}'", analysis.node(copy.node).name),
      hidden ? ", which wants it in host memory" : "");
}

void add_copies(Report& report) {
  const Analysis& analysis = *report.analysis;
  const auto bytes = [&](const Step* copy) {
    return analysis.plan.slots[copy->inputs[0]].type.bytes();
  };
  std::vector<const Step*> copies = analysis.copies;
  // One of unknown size is likelier to be a batch than a scalar.
  constexpr std::int64_t kGuess = 4 << 10;
  std::stable_sort(copies.begin(), copies.end(), [&](const Step* a, const Step* b) {
    return bytes(a).value_or(kGuess) > bytes(b).value_or(kGuess);
  });
  Section section;
  double total = 0;
  size_t open = 0;
  for (const Step* copy : copies) {
    total += static_cast<double>(bytes(copy).value_or(0));
    open += bytes(copy) ? 0 : 1;
    section.lines.push_back(copy_text(analysis, *copy));
  }
  section.title = "Copies: " + counted(std::ssize(copies), "tensor");
  if (open < copies.size()) section.title += ", " + bytes_text(total);
  if (open > 0)
    section.title +=
        open == copies.size() ? " of unknown size" : fmt::format(" and {} of unknown size", open);
  report.add(copies.empty() ? Section{"", {"Nothing is copied between devices."}}
                            : std::move(section));
}

}  // namespace placelab
