// Internal.
#pragma once

#include "core/runtime/devices.h"
#include "core/runtime/trace.h"
#include "tools/analysis/options.h"

namespace placelab {

/// One step of a model on placelab's runtime, beside what the cost model gives for TensorFlow.
struct Measurement {
  struct Layer {
    std::string name;
    double measured_us = 0;
    double modelled_us = 0;
    std::vector<std::string> with;  ///< Layers that were folded or fused into it, and count here.
  };
  struct OnDevice {
    std::string name;  ///< "CPU" or "GPU".
    std::string description;
    double measured_us = 0;  ///< The median step, untraced.
    int runs = 0;
    std::string profile;  ///< What the modelled times are for. Empty if there are none.
    std::optional<double> modelled_us;
    std::vector<std::string> unknowns;  ///< Why there are none, as clauses.
    std::vector<Layer> layers;          ///< The slowest first.
    Trace trace;
  };

  std::string step;  ///< Such as "the signature 'serving_default'".
  std::vector<std::pair<std::string, TensorType>> inputs;
  std::vector<OnDevice> devices;
};

/// Feeds seeded inputs, on each of `machines` in turn. One with a GPU uses it. An open batch is 1.
/// Throws for an input of unknown shape, and as ServedModel does.
Measurement measure(const ModelFile& file, ModelOptions options,
                    const std::vector<Devices>& machines);

}  // namespace placelab
