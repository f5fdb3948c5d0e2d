// Internal. The commands on a user's model, for the command line and for Python. Each throws for
// bad input. A model that cannot be placed is no error: the report says so.
#pragma once

#include "tools/analysis/report.h"

namespace placelab {

/// With `node`, that node's chain of causes takes the place of the verdict.
Report explain(const ModelFile& file, const ModelOptions& options, const std::string& node = {});

// The next two report on the model as it would be with their edits. If that is not placed, there
// are none.

/// As few edits as it finds that let the model be placed, and imported.
Report fix(const ModelFile& file, const ModelOptions& options);

/// Edits with which TensorFlow's placer gives a faster step, or one that fits; none if it finds
/// none. Requests are kept unless `override`. `progress` is told the share of the search that is
/// done, and may throw to stop it.
Report optimize(const ModelFile& file, const ModelOptions& options, bool override,
                const std::function<void(double)>& progress = {});

/// For each pattern and device, a sentence on every node that fits the pattern and is elsewhere, or
/// that none fits. A pattern is a shell's, for a whole name or for what follows any "/" in it.
/// Of those that a node fits, only the most specific count. Nodes are judged as the verdict judges
/// them.
std::vector<std::string> misplaced(
    const Report& report, const std::vector<std::pair<std::string, std::string>>& expected);

}  // namespace placelab
