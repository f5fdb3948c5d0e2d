#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_other_tensorflow(const Subject& subject) {
  const std::string& note = catalog_of(subject.placement.target).note;
  if (note.empty()) return {};
  return {{.title = note,
           .fix = "For an exact answer, run scripts/export_catalog.py where that version is "
                  "installed, and give its file as --catalog."}};
}

}  // namespace

Rule other_tensorflow() {
  return {.entries = {{"other_tensorflow", R"(
placelab does not know your version of TensorFlow, and answers for the nearest. For an exact answer, [export a catalog](versions.md#another-build-or-custom-ops).
)"}},
          .stage = Stage::context,
          .check = check_other_tensorflow};
}

}  // namespace placelab::rules
