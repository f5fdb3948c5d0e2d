// Internal.
#pragma once

#include <algorithm>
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

}  // namespace placelab
