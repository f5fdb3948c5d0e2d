// Each command prints to standard output, and throws Error if it fails.
#pragma once

namespace placelab::cli {

void devices(bool json);

}  // namespace placelab::cli
