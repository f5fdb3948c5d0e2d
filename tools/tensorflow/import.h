// Internal.
#pragma once

#include "tools/tensorflow/model_file.h"
#include "tools/tensorflow/parse.h"

namespace placelab {

/// Throws, naming the node, for what TensorFlow could not make a graph of. An unknown op is only a
/// warning.
Imported import_graph(const Parsed& parsed, const TensorFlowCatalog& catalog,
                      const ImportOptions& options);

}  // namespace placelab
