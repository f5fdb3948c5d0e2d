#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_dangling_colocation(const Subject& subject) {
  Findings found;
  for (const auto& [node, label] : subject.model.imported.dangling) {
    found.push_back(
        {.severity = Severity::warning,
         .title = fmt::format("'{}' is colocated with '{}', which does not exist. The placer "
                              "accepts that, and import_graph_def refuses it; fix drops the link.",
                              node, label)});
  }
  return found;
}

}  // namespace

Rule dangling_colocation() {
  return {.entries = {{"dangling_colocation", R"(
An op is colocated with one that does not exist, so `import_graph_def` refuses the file. `placelab fix` drops the link.
)"}},
          .stage = Stage::context,
          .check = check_dangling_colocation,
          .is_advice = false};
}

}  // namespace placelab::rules
