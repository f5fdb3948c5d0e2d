#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_not_examined(const Subject& subject) {
  Findings found;
  for (const std::string& part : subject.live.not_examined)
    found.push_back({.severity = Severity::warning, .title = part});
  return found;
}

}  // namespace

Rule not_examined() {
  return {.entries = {{"not_examined", R"(
`watch` did not get through all that it was asked to, and the answer is for what it [did reach](slow.md#your-files).
)"}},
          .stage = Stage::context,
          .check = check_not_examined,
          .rank = Rank::first,
          .is_advice = false};
}

}  // namespace placelab::rules
