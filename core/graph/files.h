// Internal. Each function throws an Error that gives the system's reason.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace placelab {

/// The error does not repeat the path.
std::string read_file(const std::string& path, std::int64_t limit_bytes);
/// As UTF-8, without a byte-order mark. UTF-16 is read too, since PowerShell's ">" writes it.
std::string decoded_text(std::string text);
inline std::string read_text_file(const std::string& path, std::int64_t limit_bytes) {
  return decoded_text(read_file(path, limit_bytes));
}

/// A failure or a signal leaves the old file as it was. Otherwise the new one has its mode.
void write_file(const std::string& path, std::string_view contents);
/// Throws if `path` is a file with anything in it, and `is_of_kind` is false or throws an Error.
void check_replaceable(const std::string& path, std::string_view kind,
                       const std::function<bool()>& is_of_kind);

}  // namespace placelab
