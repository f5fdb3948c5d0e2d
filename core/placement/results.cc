#include "core/placement/results.h"

#include "core/graph/device_name.h"
#include "core/graph/error.h"

namespace placelab {

bool NodePlacement::is_on(std::string_view pattern) const {
  return DeviceName::parse_scope(pattern).matches(DeviceName::parse_scope(device));
}

void assert_placement(const NodePlacement& node, std::string_view pattern,
                      std::string_view message) {
  if (node.is_on(pattern)) return;
  throw Error(ErrorCode::failed_precondition, "{}{}'{}' was expected on {}, but is on {}. {}",
              message, message.empty() ? "" : ": ", node.name,
              DeviceName::parse_scope(pattern).brief(),
              DeviceName::parse_scope(node.device).brief(), node.reason);
}

}  // namespace placelab
