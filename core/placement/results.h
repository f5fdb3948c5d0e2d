#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace placelab {

/// Where one node is, and why.
struct NodePlacement {
  std::string name;  ///< Inside a body, TensorFlow's name, such as "cond/then/_0/Square".
  std::string op;
  std::string requested;     ///< Empty if nothing was asked for.
  std::string device;        ///< A full name.
  std::string reason_code;   ///< An open set; see docs/placement.md.
  std::string reason;        ///< A sentence.
  bool host_memory = false;  ///< It reports a GPU, and works in host memory.
  bool generated = false;    ///< Plumbing that flattening added. Its name may change.

  /// Whether `device` fits a name such as "GPU" or "/CPU:0".
  bool is_on(std::string_view pattern) const;
};

/// A transfer between two memories. Host memory goes by a CPU's name.
struct Copy {
  std::string tensor;
  std::string from;
  std::string to;
  std::optional<std::int64_t> bytes;

  bool operator==(const Copy&) const = default;
};

/// Throws FailedPrecondition, with `message` and the node's reason, unless it is on `pattern`.
void assert_placement(const NodePlacement& node, std::string_view pattern,
                      std::string_view message = {});

}  // namespace placelab
