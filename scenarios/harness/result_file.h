#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace placelab::scenarios {

using Json = nlohmann::ordered_json;

/// Writes a result file of the given kind: `content` under that key, and the machine and versions.
void write_results(const std::string& path, const char* kind, Json content);

/// Throws if `path` is some other file, which writing results would destroy.
void check_results_path(const std::string& path);

}  // namespace placelab::scenarios
