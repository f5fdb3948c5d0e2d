#include "scenarios/harness/recorded.h"

#include "recorded_graphs.h"
#include "tools/commands/commands.h"

namespace placelab::scenarios {

Recorded explain_recorded(Scenario& s, std::string_view name) {
  for (const auto& [key, graph] : kRecordedGraphs) {
    if (key != name) continue;
    const std::string text = graph;
    const std::string outcome = text.substr(2, text.find('\n') - 2);
    Recorded recorded{
        outcome.ends_with("ran it."), outcome,
        explain(ModelFile::from_bytes(text), {.gpus = 0, .cpus = 2, .fetches = {"y"}})};
    s.check(recorded.report.placed(), fmt::format("{} is placed", name));
    s.check(recorded.report.runs() == recorded.ran,
            fmt::format("placelab foresees, of {}, that {}", name, outcome));
    return recorded;
  }
  throw Error(ErrorCode::not_found, "nothing is recorded as '{}'", name);
}

}  // namespace placelab::scenarios
