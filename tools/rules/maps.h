// Internal.
#pragma once

#include "tools/analysis/live_facts.h"

namespace placelab::rules {

inline bool is_map(const LiveFacts::Stage& stage) {
  return stage.name == "map" || stage.name == "parallel_map";
}

/// To start a sentence with.
inline std::string map_named(const LiveFacts::Stage& stage) {
  return stage.function.empty() ? "A map" : fmt::format("The map of '{}'", stage.function);
}

}  // namespace placelab::rules
