// Internal. What the commands on a model take. docs/cli.md describes each.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/placement/placement.h"
#include "tools/analysis/finding.h"
#include "tools/tensorflow/catalog.h"
#include "tools/tensorflow/model_file.h"

namespace placelab {

/// What only the Python objects show, and no graph.
struct LiveFacts {
  struct Scope {
    std::string name;  ///< In the nodes' names.
    std::string layer;
    std::string line;  ///< Where the layer was made.
  };

  std::string kind;  ///< "Keras model", "dataset", or empty.
  std::string path;  ///< The Keras file, or the script.
  std::string step;  ///< Such as "training step".
  std::string optimizer;
  int steps_per_execution = 1;
  std::pair<int, int> keras;  ///< The version of the layers in the step. 0 if it has none.
  bool has_own_code = false;  ///< The step, or a layer in it, is not Keras's.
  bool takes_gradients = false;
  bool scales_loss = false;           ///< It passes its loss through the optimizer's scaling.
  bool has_own_optimizer = false;     ///< It applies one that compile() was not given.
  std::vector<double> memory_limits;  ///< In bytes, by GPU, as a script has set them. 0 for none.
  std::vector<std::string> not_examined;
  std::optional<std::int64_t> batch;  ///< Of a Keras step.
  std::vector<Scope> scopes;
  std::set<std::string> keras_int32;  ///< The ops on int32 that Keras wrote, and the user did not.
  std::vector<std::string> pipeline;  ///< The stages of tf.data that feed the step.
  std::vector<Finding> findings;
  /// It has jit_compile=False, which is what "auto" becomes with no GPU, and XLA would suit it.
  bool may_have_lost_xla = false;
  /// The step as XLA would compile it, if the model has lost its jit_compile="auto".
  std::shared_ptr<const ModelFile> under_xla;
  /// The step with its batch left open, if it can be traced so, and the batch that it had. It may
  /// be called only while the command runs.
  std::function<std::optional<std::pair<ModelFile, std::int64_t>>()> open_batch;

  std::string precision;  ///< The policy of a Keras model, such as "mixed_float16".
  /// The step under another policy, with its batch left open if it can be. It may be called only
  /// while the command runs.
  std::function<ModelFile(const std::string&)> with_precision;

  bool is_keras_model() const { return kind == "Keras model"; }
  bool is_dataset() const { return kind == "dataset"; }
};

struct ModelOptions {
  std::optional<int> gpus;
  int cpus = 1;
  std::vector<std::string> devices;
  bool soft = false;
  bool strict = false;  ///< In functions too.
  bool deterministic = false;
  bool grappler = true;
  std::optional<bool> xla;  ///< If set, whatever the model says.
  std::string tensorflow;
  std::string catalog;

  std::string entry;  ///< For a function: the call, in a graph that was made around it.
  std::string signature;
  std::vector<std::string> fetches;
  std::optional<std::int64_t> batch;
  std::vector<std::string> inputs;  ///< Each as NAME=SHAPE.

  std::string machine;
  std::string host;
  bool tf32 = true;
  std::optional<int> loop_trips;
  LiveFacts live;
};

/// The file if there is one, and else the built-in version. Throws if both are given.
std::shared_ptr<const TensorFlowCatalog> choose_catalog(const std::string& tensorflow,
                                                        const std::string& file);
/// With an AMD card as the machine, its TensorFlow is the ROCm build.
Target make_target(const ModelOptions& options);
PlaceOptions place_options(const Graph& graph, const ModelOptions& options);

}  // namespace placelab
