// Each command prints to standard output, and throws Error if it fails.
#pragma once

#include <string>

namespace placelab::cli {

void devices(bool json);
void calibrate(const std::string& path, bool json);

}  // namespace placelab::cli
