// Internal.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/graph/error.h"

namespace placelab {

/// Parses a file that a person may have edited, so it may have comments. Throws InvalidArgument
/// for bad JSON, for deep nesting, and for a key given twice, of which the parser would keep one.
template <class Json>
Json parse_strictly(std::string_view text) {
  static constexpr int kMaxDepth = 100;
  using Event = typename Json::parse_event_t;
  std::vector<std::set<std::string>> keys;
  const auto watch = [&](int depth, Event event, const Json& value) {
    if (depth > kMaxDepth) reject("it is nested more than {} deep", kMaxDepth);
    if (event == Event::object_start) keys.emplace_back();
    if (event == Event::object_end) keys.pop_back();
    if (event == Event::key && !keys.back().insert(value.template get<std::string>()).second)
      reject("the key {} is given twice", value.dump());
    return true;
  };
  try {
    return Json::parse(text, watch, true, /*ignore_comments=*/true);
  } catch (const typename Json::exception& error) {
    const std::string_view message = error.what();
    reject("it is not JSON: {}", message.substr(message.find("] ") + 2));
  }
}

}  // namespace placelab
