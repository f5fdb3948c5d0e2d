// Internal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace placelab {

inline bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }
/// Throws if it is damaged or expands past the limit, and then has held none of it.
std::string gunzip(std::string_view packed, std::int64_t limit_bytes);
std::string gzip(std::string_view plain);

}  // namespace placelab
