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
  std::string_view code;  ///< A literal, or a problem's code in the model that it is about.
  Severity severity = Severity::note;
  std::string title;
  std::vector<NodeId> nodes;  ///< In the flat graph. The title speaks of the first.
  std::vector<std::string> evidence;
  std::string fix;
  DeviceId device = kNoDevice;    ///< Where the fix puts the nodes, if it moves them.
  std::optional<double> cost_us;  ///< Modelled.
};

/// The codes of notes.
inline constexpr std::string_view kOnCpu = "on_cpu";
inline constexpr std::string_view kRequestIgnored = "request_ignored";
inline constexpr std::string_view kHostMemoryWork = "host_memory";
inline constexpr std::string_view kFolded = "folded";
inline constexpr std::string_view kCpuWork = "cpu_work";
inline constexpr std::string_view kMove = "move";

}  // namespace placelab
