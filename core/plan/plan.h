// Internal. What one step of a placed graph does, in order: the executor runs it, and the simulator
// prices it.
#pragma once

#include <cstdint>
#include <vector>

#include "core/placement/placement.h"

namespace placelab {

/// An index into Plan::slots.
using SlotId = int;

/// One tensor in one memory.
struct Slot {
  Endpoint tensor;  ///< In the flat graph: the name that people know it by.
  TensorType type;
  DeviceId memory = kHostMemory;
  DeviceId device = 0;  ///< The owner of the memory, or for the host's the CPU that has the tensor.
  Endpoint anchor;      ///< The flat port whose memory it takes. No node for feeds and copies.
};

struct Step;

struct Block {
  std::vector<SlotId> arguments;
  std::vector<SlotId> unused;  ///< The arguments that nothing needs.
  std::vector<Step> steps;
  std::vector<SlotId> results;
};

struct Step {
  enum class Kind : std::uint8_t {
    kernel,  ///< It has no inputs, and does nothing, unless its node's fate is to run.
    copy,    ///< `node` is the first consumer, or kNoNode for a fetch.
    branch,  ///< The first input picks a block, which takes the others.
    loop,    ///< The blocks are the condition and the body.
    call,
  };

  Kind kind = Kind::kernel;
  NodeId node = kNoNode;  ///< In the flat graph.
  std::vector<SlotId> inputs;
  std::vector<SlotId> outputs;
  std::vector<SlotId> dead;  ///< Of the inputs and outputs, those that nothing needs later.
  std::vector<Block> blocks;
};

/// Endpoints here are in the graph that was placed, not in the flat one.
struct PlanRequest {
  struct Feed {
    Endpoint tensor;
    DeviceId memory = kHostMemory;

    auto operator<=>(const Feed&) const = default;
  };

  std::vector<Feed> feeds;
  std::vector<Endpoint> fetches;
  bool fetch_to_host = true;

  auto operator<=>(const PlanRequest&) const = default;
};

struct Plan {
  std::vector<Slot> slots;
  Block main;  ///< Its arguments are the feeds, and its results the fetches that have values.
  PlanRequest request;

  /// Each copy once, though a branch may skip it and a loop repeat it.
  std::vector<Copy> copies(const Placement& placement) const;
  Copy describe_copy(const Step& step, const Placement& placement) const;
};

/// Prunes, keeps the order in which nodes were added, and copies each tensor just before it is
/// first needed. `placement` must have no problems. Throws for a missing feed.
Plan make_plan(const Placement& placement, const PlanRequest& request);

}  // namespace placelab
