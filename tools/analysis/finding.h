// Internal.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/placement/target.h"

namespace placelab {

enum class Severity : std::uint8_t { error, warning, note };

/// One thing that a user should know. An analysis makes it, and a renderer lays it out.
struct Finding {
  std::string code;
  Severity severity = Severity::note;
  std::string title;
  std::vector<NodeId> nodes;  ///< In the flat graph. The title speaks of the first.
  std::vector<std::string> evidence;
  std::string fix;
  DeviceId device = kNoDevice;    ///< Where the fix puts the nodes, if it moves them.
  std::optional<double> cost_us;  ///< Modelled.
};

inline constexpr std::string_view kSoftLoaders =
    "So it loads in TensorFlow 2's Session(graph=g) and tf.saved_model.load, and not in TensorFlow "
    "Serving.";

inline constexpr const char* kMayBeRefused = "kernel_may_refuse";

/// The codes of notes.
inline constexpr const char* kOnCpu = "on_cpu";
inline constexpr const char* kRequestIgnored = "request_ignored";
inline constexpr const char* kHostMemoryWork = "host_memory";
inline constexpr const char* kFolded = "folded";
inline constexpr const char* kCpuWork = "cpu_work";
inline constexpr const char* kMove = "move";

}  // namespace placelab
