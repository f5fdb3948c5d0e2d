// Internal.
#pragma once

#include "tools/commands/commands.h"
#include "tools/commands/fit.h"
#include "tools/commands/measure.h"

namespace placelab {

/// `explain`, `fix`, `optimize`, `fit` or `run`, with the files that it writes.
struct ModelCommand {
  std::string name;
  ModelOptions options;
  std::string node;
  bool override = false;
  std::string html;
  std::string trace;
  std::optional<std::string> output;
  std::string baseline;
  double tolerance = 0.1;
  FitQuery fit;
};

/// Whatever could refuse an output does so before any work. Nothing but the page is written for a
/// model that is not placed.
Report run_command(ModelFile& file, const ModelCommand& command,
                   const std::function<void(double)>& progress = {});
/// The same for `fit`.
Fit run_fit(const ModelFile& file, const ModelCommand& command);
/// The same for `run`, on this machine's CPU and on its first card, if it has one.
Measurement run_here(const ModelFile& file, const ModelCommand& command);

}  // namespace placelab
