// Internal.
#pragma once

#include <cmath>

#include "core/graph/graph.h"

namespace placelab {

/// What passes have folded into a float32 convolution or matrix product, in the order in which it
/// applies. A third input of the node is added after the bias. It is kept in the node's attributes.
struct Folded {
  /// Empty for a node that no pass has taken up.
  static std::optional<Folded> of(const Node& node);
  void store(Node& node) const;

  bool activates() const { return swish || std::isfinite(low); }

  std::vector<std::string> nodes;  ///< Their names, with that of the product first.
  Tensor scale;                    ///< By feature, as is the bias. Either may have no value.
  Tensor bias;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  bool swish = false;
  /// Results of one lane are never needed at once, and so take turns in one buffer. -1 for none.
  std::int64_t lane = -1;
};

}  // namespace placelab
