// Internal. Small helpers for text that people read.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace placelab {

/// "1 node", "1,527 nodes". `plural` is for nouns that do not just take an "s".
std::string counted(std::int64_t count, std::string_view noun, std::string_view plural = {});
/// "'a', 'b', 'c' and 7 more", of `total` names that begin with these.
std::string some_names(std::span<const std::string_view> names, size_t total);
/// With "…/" for the calls that wrap all of a SavedModel, at the start of each quoted name.
std::string abbreviated(std::string text);
/// For a terminal: control characters, direction overrides and bytes that are not UTF-8 as "\xNN".
std::string printable(std::string_view text);

/// Collects the few names that are closest to one that was not found.
class Suggestions {
 public:
  explicit Suggestions(std::string_view wanted);

  /// `name` is suggested if `spelling` is close. It must outlive this.
  void consider(std::string_view name, std::string_view spelling);
  void consider(std::string_view name) { consider(name, name); }
  /// The best first.
  std::vector<std::string_view> closest() const;
  /// " Did you mean 'a' or 'b'?", or nothing.
  std::string question() const;

 private:
  std::string wanted_;
  std::vector<std::pair<size_t, std::string_view>> found_;
};

}  // namespace placelab
