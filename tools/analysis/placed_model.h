// Internal.
#pragma once

#include <mutex>

#include "tools/analysis/feeds_and_fetches.h"
#include "tools/analysis/layers.h"

namespace placelab {

/// A model, placed on a target, with one step of it planned. It does not refer to the file.
struct PlacedModel {
  ModelOptions options;
  std::string path;
  std::string kind;
  Imported imported;
  ModelStep step;
  Placement placement;

  // The rest is empty if the model cannot be placed.
  Plan plan;
  std::vector<NodeId> step_nodes;   ///< Flat and in order, whatever their fate, without plumbing.
  std::vector<const Step*> copies;  ///< In `plan`.
  std::vector<NodeId> remapped;     ///< From remap().

  PlacedModel(const ModelFile& file, const ModelOptions& options, const Target& target,
              const Edits& edits = {});
  PlacedModel(const PlacedModel&) = delete;
  PlacedModel& operator=(const PlacedModel&) = delete;

  bool placed() const { return placement.problems.empty(); }
  const FlatNode& node(NodeId id) const { return placement.graph.nodes[id]; }
  bool runs(NodeId id) const { return node(id).fate == Fate::runs; }
  /// By flat node, whether it is among `ids`.
  std::vector<bool> marks(const std::vector<NodeId>& ids) const {
    std::vector<bool> marked(placement.nodes.size());
    for (const NodeId id : ids) marked[id] = true;
    return marked;
  }
  PlaceOptions place_options() const { return placelab::place_options(imported.graph, options); }
  /// As in "soft placement".
  const char* placement_mode() const {
    if (options.soft) return "soft placement";
    return options.strict || placement.graph.sites.size() < 2
               ? "strict placement"
               : "soft placement in functions and strict placement outside them";
  }
  bool on_cpu(NodeId id) const { return placement.target.is_cpu(placement.nodes[id].device); }
  /// Whether it asked for a device, and got another.
  bool is_overruled(NodeId id) const {
    const Symbol request = node(id).device;
    return !request.empty() && !DeviceName::request(request).matches(
                                   placement.target.devices()[placement.nodes[id].device]);
  }
  /// Those of the step that run, and pass the test.
  template <class Test>
  std::vector<NodeId> running(const Test& test) const {
    std::vector<NodeId> found = step_nodes;
    std::erase_if(found, [&](NodeId id) { return !runs(id) || !test(id); });
    return found;
  }
  /// 0 unless the file names a GPU past the target's last.
  std::int64_t gpus_needed() const;
  /// For a model that is not placed.
  bool soft_would_place() const;
  /// Whether options.batch has filled in some input.
  bool has_open_batch() const;
  /// The batch that the step really has. Empty if it has none, or its inputs have several.
  std::optional<std::int64_t> batch() const;
  /// The batch to tell users of: that of a Keras step, or the real one if they asked for any.
  std::optional<std::int64_t> shown_batch() const {
    if (!placed()) return options.live.batch ? options.live.batch : options.batch;
    if (!options.live.batch && !options.batch) return std::nullopt;
    return batch() ? batch() : options.live.batch;
  }
  /// Worked out on first use. Thread-safe.
  const Layers& layers() const;

 private:
  mutable std::once_flag has_layers_;
  mutable std::optional<Layers> layers_;
};

/// Where `source` is in the file.
NodeKey key_of(const FlatGraph& flat, Source source);

}  // namespace placelab
