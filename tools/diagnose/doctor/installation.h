// Internal.
#pragma once

#include <nlohmann/json.hpp>

#include "tools/diagnose/diagnosis.h"

namespace placelab {

/// Pure. Every fault in what probe.py saw, in the order in which TensorFlow meets them, and a line
/// on each check. It leaves the cause and the verdict open.
Diagnosis check_installation(const nlohmann::json& seen);

/// For a command: a path that was seen, and may have been redacted.
std::string path_word(const nlohmann::json& seen, const std::string& path);

}  // namespace placelab
