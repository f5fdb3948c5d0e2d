// Internal.
#pragma once

#include "tools/analysis/commands.h"

namespace placelab {

/// `explain`, `fix` or `optimize`, with the files that it writes.
struct ModelCommand {
  std::string name;
  ModelOptions options;
  std::string node;
  bool override = false;
  std::string html;
  std::optional<std::string> output;
  std::string baseline;
  double tolerance = 0.1;
};

/// Whatever could refuse an output does so before any work. Nothing but the page is written for a
/// model that is not placed.
Report run_command(ModelFile& file, const ModelCommand& command,
                   const std::function<void(double)>& progress = {});

}  // namespace placelab
