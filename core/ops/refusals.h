// Internal.
#pragma once

#include "core/graph/flat_graph.h"

namespace placelab::records {

/// Attributes for which a kernel exists, so that its node is placed, and then fails.
struct Refusal {
  enum class When : std::uint8_t { always, without_onednn, deterministic };
  /// A bit for each kind of kernel.
  enum Kernels : std::uint8_t { kCpu = 1, kGpu = 2, kXlaOnCpu = 4, kXlaOnGpu = 8 };

  int kernels;
  When when;
  bool (*applies)(const FlatGraph&, const FlatNode&);
  std::string_view what;  ///< It follows "cannot".
  std::string_view fix;
};

}  // namespace placelab::records
