// Internal.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/graph/flat_graph.h"
#include "core/placement/reason.h"
#include "core/placement/results.h"
#include "core/placement/target.h"

namespace placelab {

struct Assignment {
  DeviceId device = kNoDevice;
  const KernelDef* kernel = nullptr;  ///< In the target's catalog.
  NodeId group = kNoNode;             ///< The same for nodes that must share a device.
  Reason reason;
};

/// Something that stops a graph from being placed.
struct Problem {
  NodeId node;
  std::string code;
  std::string message;
  std::string fix;
  /// Two nodes that cannot be together, and that ties join. The same if one is enough.
  std::array<NodeId, 2> ends = {node, node};
  /// The members of the group whose requests have to change, if requests are to.
  std::vector<NodeId> askers;
  /// Instead, for two groups whose requests conflict. Either may give way, unless it is `fixed`.
  struct Side {
    NodeId member;
    DeviceName request;
    bool fixed;
  };
  std::vector<Side> sides;
};

/// A reason for two nodes to share a device.
struct Tie {
  enum class Kind : std::uint8_t { resource, dataset, label, call };

  NodeId user;
  NodeId other;  ///< Its input, or the node that its label names.
  Kind kind;
};

/// The words between the user's name and the other's.
std::string_view to_string(Tie::Kind kind);

/// Where each node of a flattened graph goes, and why. If there are problems, the nodes that they
/// affect have no device.
struct Placement {
  Target target;
  FlatGraph graph;  ///< Site 0 is the top level.
  std::vector<Assignment> nodes;
  std::vector<NodeId> order;  ///< As assigned, which is the order of TensorFlow's log.
  std::vector<Problem> problems;
  NodeId entry = kNoNode;  ///< The flat node of PlaceOptions::entry.
  std::vector<Tie> ties;   ///< Also those that could not be honoured.
  std::map<NodeId, std::string>
      notes;  ///< Reasons with figures in them, in place of the plain ones.

  /// The memory that a port would use with the node on `device`.
  DeviceId input_memory(NodeId node, int port, DType dtype, DeviceId device) const;
  DeviceId output_memory(Endpoint tensor, DeviceId device) const;
  /// Whether the node would report `device`, and yet work in host memory.
  bool works_on_host(NodeId node, DeviceId device) const;

  /// kNoNode if there is none. Linear.
  NodeId find(std::string_view name) const;
  NodePlacement describe(NodeId node) const;
  /// TensorFlow's `log_device_placement` lines.
  std::string log() const;
  /// Throws InvalidArgument with the first 20 problems and their number, if there are any.
  void require_placed() const;
};

struct PlaceOptions {
  bool soft = false;  ///< For the top level.
  bool soft_functions = true;
  std::map<NodeId, DeviceId> kept;  ///< Top-level nodes that stay where they were put before.
  /// A call for whose sake alone the graph exists. Its body's nodes then have no prefix.
  NodeId entry = kNoNode;
};

/// TensorFlow's placement: the top level as a session, then each call's body as a function.
/// `graph` must outlive any pass or plan on the result.
/// Pure. Throws if the graph has a loop in which nothing could change. What
/// cannot be placed is listed in `problems`.
Placement place(const Graph& graph, Target target, const PlaceOptions& options = {});

}  // namespace placelab
