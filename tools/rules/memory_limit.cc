#include "tools/rules/rule.h"

namespace placelab::rules {
namespace {

Findings check_memory_limit(const Subject& subject) {
  const std::vector<double>& limits = subject.live.memory_limits;
  const auto limit = std::ranges::find_if(limits, [](double bytes) { return bytes > 0; });
  if (subject.card != nullptr || limit == limits.end()) return {};
  return {{.title = fmt::format("The script limits a GPU to {:.0f} MiB.", *limit / 0x1p20),
           .fix = "To see whether the step fits in that, give --machine."}};
}

}  // namespace

Rule memory_limit() {
  return {.entries = {{"memory_limit", R"(
A watched script gives a GPU a `memory_limit`. Give `--machine` to see whether the step fits in it.
)"}},
          .stage = Stage::context,
          .check = check_memory_limit};
}

}  // namespace placelab::rules
