// Internal.
#pragma once

#include <string>
#include <string_view>

namespace placelab {

/// For a terminal: control characters, direction overrides and bytes that are not UTF-8 as "\xNN".
std::string printable(std::string_view text);

}  // namespace placelab
