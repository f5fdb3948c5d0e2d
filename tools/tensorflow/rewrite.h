// Internal.
#pragma once

#include "tools/tensorflow/model_file.h"
#include "tools/tensorflow/parse.h"

namespace placelab {

/// Makes the edits in `parsed`, and returns the file's new contents. Text is changed in place, so
/// that comments and layout stay. Throws if that cannot be done without loss.
std::string rewrite(Parsed& parsed, const Edits& edits);

}  // namespace placelab
