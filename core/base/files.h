// Internal. Each function throws an Error that gives the system's reason.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace placelab {

/// The error does not repeat the path.
std::string read_file(const std::string& path, std::int64_t limit_bytes);

/// Gives a text as UTF-8, piece by piece, without a byte-order mark. UTF-16 is read too, since
/// PowerShell's ">" writes it.
class TextDecoder {
 public:
  std::string decode(std::string bytes, bool is_last);

 private:
  bool is_first_ = true;
  std::shared_ptr<void> utf16_;
  std::string pending_;  // The start of a character.
};

inline std::string decoded_text(std::string bytes) {
  return TextDecoder().decode(std::move(bytes), true);
}
inline std::string read_text_file(const std::string& path, std::int64_t limit_bytes) {
  return decoded_text(read_file(path, limit_bytes));
}

}  // namespace placelab
