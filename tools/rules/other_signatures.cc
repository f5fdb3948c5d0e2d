#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_other_signatures(const Subject& subject) {
  const Report& report = subject.report;
  const std::vector<std::string>& others = subject.model.step.other_signatures;
  if (report.command != Report::Command::optimize || report.edits.empty() || others.empty())
    return {};
  return {{.severity = Severity::warning,
           .title = fmt::format(
               "Only this step was modelled. The moves may slow the other signatures, {}.",
               some_names(others))}};
}

}  // namespace

Rule other_signatures() {
  return {.entries = {{"other_signatures", R"(
`optimize` has moved ops for one signature, and the moves may slow the model's others.
)"}},
          .stage = Stage::context,
          .check = check_other_signatures,
          .is_advice = false};
}

}  // namespace placelab::rules
