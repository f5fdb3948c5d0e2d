// Internal. Each function throws an Error that gives the system's reason.
#pragma once

#include <cstdint>
#include <string>

namespace placelab {

/// The error does not repeat the path.
std::string read_file(const std::string& path, std::int64_t limit_bytes);
/// As UTF-8, without a byte-order mark. UTF-16 is read too, since PowerShell's ">" writes it.
std::string decoded_text(std::string text);
inline std::string read_text_file(const std::string& path, std::int64_t limit_bytes) {
  return decoded_text(read_file(path, limit_bytes));
}

}  // namespace placelab
