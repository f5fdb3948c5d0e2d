// Each command prints to standard output, and throws Error if it fails.
#pragma once

#include <string>

namespace CLI {
class App;
}

namespace placelab::cli {

inline constexpr int kWillFail = 1;
inline constexpr int kBadInput = 2;

/// The whole program. It throws nothing, and returns the exit status.
int run(int argc, char** argv);

/// `ops`, `explain`, `fix` and `optimize`. The one that runs sets `status`.
void add_model_commands(CLI::App& app, int& status);

void devices(bool json);
void calibrate(const std::string& path, bool json);

}  // namespace placelab::cli
