// Internal. Reading and writing small pieces of text.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/error.h"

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

/// For a CLI11 application and its subcommands, which would read 032 as octal.
template <class App>
void read_integers_as_decimal(App& app) {
  for (auto* option : app.get_options()) {
    const std::string type = option->get_type_name();
    if (!type.starts_with("INT") && !type.starts_with("UINT")) continue;
    option->transform([name = option->get_name()](const std::string& text) {
      const std::optional<std::int64_t> number = to_number(trimmed(text, " \t\r\n+"));
      if (!number) reject("{} takes a whole number, such as 32, and not '{}'", name, text);
      return std::to_string(*number);
    });
  }
  for (App* command : app.get_subcommands({})) read_integers_as_decimal(*command);
}

/// "512 B", "3.8 MiB".
std::string bytes_text(double bytes);
/// "3.2 ms".
std::string time_text(double time_us);

}  // namespace placelab
