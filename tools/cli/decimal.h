// Internal.
#pragma once

#include "core/base/text.h"
#include "core/graph/error.h"

namespace placelab {

/// For a CLI11 application and its subcommands, which would read 032 as octal.
/// It takes the options whose value is shown as INT, UINT or N.
template <class App>
void read_integers_as_decimal(App& app) {
  for (auto* option : app.get_options()) {
    const std::string type = option->get_type_name();
    if (type != "N" && !type.starts_with("INT") && !type.starts_with("UINT")) continue;
    option->transform([name = option->get_name()](const std::string& text) {
      const std::optional<std::int64_t> number = to_number(trimmed(text, " \t\r\n+"));
      if (!number) reject("{} takes a whole number, such as 32, and not '{}'", name, text);
      return std::to_string(*number);
    });
  }
  for (App* command : app.get_subcommands({})) read_integers_as_decimal(*command);
}

}  // namespace placelab
