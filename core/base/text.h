// Internal. Reading and writing small pieces of text.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace placelab {

/// The pieces of `text` between separators, without empty ones. They point into `text`.
inline std::vector<std::string_view> split(std::string_view text, char separator = ' ') {
  std::vector<std::string_view> pieces;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    if (end > begin) pieces.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return pieces;
}

/// Empty unless all of `text` is one integer.
std::optional<std::int64_t> to_number(std::string_view text);
std::string upper(std::string_view text);
std::string lower(std::string_view text);
/// Without any of `letters` at either end.
std::string_view trimmed(std::string_view text, std::string_view letters = " \t\r\n");
/// Takes `prefix` from the front of `text`, if it is there.
bool consume(std::string_view& text, std::string_view prefix);

/// "512 B", "3.8 MiB".
std::string bytes_text(double bytes);
/// "3.2 ms".
std::string time_text(double time_us);

}  // namespace placelab
