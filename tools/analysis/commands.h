// Internal. The commands on a user's model, for the command line and for Python. Each throws for
// bad input. A model that cannot be placed is no error: the report says so.
#pragma once

#include "tools/analysis/options.h"
#include "tools/render/render.h"
#include "tools/tensorflow/model_file.h"

namespace placelab {

/// With `node`, that node's chain of causes takes the place of the verdict.
Report explain(const ModelFile& file, const ModelOptions& options, const std::string& node = {});

/// A report on the model as it would be with the edits. If that is not placed, there are none.
struct Proposal {
  Report report;
  Edits edits;
};

/// As few edits as it finds that let the model be placed, and imported.
Proposal fix(const ModelFile& file, const ModelOptions& options);

/// Edits with which TensorFlow's placer gives a faster step, or one that fits; none if it finds
/// none. Requests are kept unless `override`. `progress` is told the share of the search that is
/// done, and may throw to stop it.
Proposal optimize(const ModelFile& file, const ModelOptions& options, bool override,
                  const std::function<void(double)>& progress = {});

/// One of those three, with the files that it writes.
struct ModelCommand {
  std::string name;
  ModelOptions options;
  std::string node;
  bool override = false;
  std::string html;
  std::optional<std::string> output;
};

/// Whatever could refuse an output does so before any work. Nothing but the page is written for a
/// model that is not placed.
Proposal run(ModelFile& file, const ModelCommand& command,
             const std::function<void(double)>& progress = {});

/// For each pattern and device, a sentence on every node that fits the pattern and is elsewhere, or
/// that none fits. A pattern is a shell's, for a whole name or for what follows any "/" in it.
std::vector<std::string> misplaced(
    const Report& report, const std::vector<std::pair<std::string, std::string>>& expected);

struct OpsQuery {
  std::string op;  ///< A name, a Python function's, or a pattern with "*". Empty for all.
  std::string dtype;
  std::string on;  ///< A type of device.
  std::string not_on;
  std::string tensorflow;
  std::string catalog;
};

Report ops(const OpsQuery& query);

}  // namespace placelab
