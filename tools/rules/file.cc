#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_file(const Subject& subject) {
  Findings found;
  for (const std::string& text : subject.model.imported.warnings)
    found.push_back({.severity = Severity::warning, .title = text});
  return found;
}

}  // namespace

Rule file() {
  return {.entries = {{"file", R"(
The file has several graphs, of which only one is used; or it has an op that this TensorFlow lacks.
)"}},
          .stage = Stage::context,
          .check = check_file,
          .is_advice = false};
}

}  // namespace placelab::rules
