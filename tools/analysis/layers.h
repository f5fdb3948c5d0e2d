// Internal.
#pragma once

#include "tools/analysis/options.h"

namespace placelab {

/// Whether the op computes something, and is no source, view or read of a variable.
bool does_work(const Node& node);

/// The same, and it is no part of an input pipeline, which is on the CPU by design.
bool is_step_work(const Node& node);

/// Which layer each node belongs to, gradients included. Where no live Keras layer says so, it is
/// the name scope just inside the model's own. The graph and the scopes must outlive this.
class Layers {
 public:
  struct Layer {
    std::string_view name;  ///< Empty for a node of no layer.
    std::string_view line;
    bool is_keras = false;
  };

  Layers(const FlatGraph& graph, const std::vector<LiveFacts::Scope>& scopes);

  const Layer& of(NodeId node) const { return nodes_[node]; }
  /// Each once, in the order of the nodes.
  std::vector<std::string> names(const std::vector<NodeId>& nodes) const;
  /// "the layers 'a' and 'b'", "the scope 'a'", or "the op 'a'". There must be a node.
  std::string subject(const std::vector<NodeId>& nodes) const;
  /// The subject, and `verb` with an "s" if that needs one.
  std::string clause(const std::vector<NodeId>& nodes, std::string_view verb) const;

 private:
  const FlatGraph& graph_;
  std::vector<Layer> nodes_;
};

}  // namespace placelab
