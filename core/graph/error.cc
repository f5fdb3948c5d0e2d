#include "core/graph/error.h"

#include <array>

namespace placelab {

std::string_view to_string(ErrorCode code) {
  static constexpr std::array kNames = {"InvalidArgument",   "NotFound",      "FailedPrecondition",
                                        "ResourceExhausted", "Unimplemented", "Unavailable",
                                        "Aborted",           "Internal"};
  return kNames.at(static_cast<size_t>(code));
}

}  // namespace placelab
