// Internal.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/placement/target.h"

namespace placelab {

enum class Severity : std::uint8_t { error, warning, note };

inline constexpr std::array<std::string_view, 3> kSeverities = {"error", "warning", "note"};
inline std::string_view to_string(Severity severity) {
  return kSeverities.at(static_cast<size_t>(severity));
}

/// One thing that a user should know. An analysis makes it, and a renderer lays it out.
struct Finding {
  std::string code;
  Severity severity = Severity::note;
  std::string title;
  std::vector<NodeId> nodes;  ///< In the flat graph. The title speaks of the first.
  std::vector<std::string> evidence;
  std::string fix;
  DeviceId device = kNoDevice;        ///< Where the fix puts the nodes, if it moves them.
  std::optional<double> cost_us;      ///< Modelled.
  std::string gist;                   ///< A clause for the verdict, if it belongs there.
  std::vector<std::string> layers;    ///< By default, those of the nodes.
  std::string line;                   ///< Such as "train.py:12".
  bool is_advice = false;             ///< It is about speed or memory, and nothing is wrong.
  bool is_always_news = false;        ///< Its gist is in the verdict, whatever else is.
  std::vector<std::string> commands;  ///< For a shell. The fix leads up to them.
};

inline constexpr std::string_view kSoftLoaders =
    "It fails in TensorFlow Serving. It loads with tf.saved_model.load, and in TensorFlow 2's "
    "Session(graph=g).";

inline constexpr const char* kMayBeRefused = "kernel_may_refuse";

inline constexpr const char* kOffGpu = "off_gpu";
inline constexpr const char* kHostInt32 = "host_int32";
inline constexpr const char* kSmallStep = "small_step";
inline constexpr const char* kNoXla = "no_xla";
inline constexpr const char* kNoCudnn = "no_cudnn";
inline constexpr const char* kOutOfMemory = "out_of_memory";
inline constexpr const char* kUnknownCost = "unknown_cost";
inline constexpr const char* kPythonInStep = "python_in_step";
inline constexpr const char* kNoMixedPrecision = "no_mixed_precision";

/// The codes of details.
inline constexpr const char* kOnCpu = "on_cpu";
inline constexpr const char* kRequestIgnored = "request_ignored";
inline constexpr const char* kHostMemoryWork = "host_memory";
inline constexpr const char* kFolded = "folded";
inline constexpr const char* kCpuWork = "cpu_work";
inline constexpr const char* kMove = "move";

}  // namespace placelab
