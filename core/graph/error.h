#pragma once

#include <fmt/format.h>

#include <concepts>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>
#include <utility>

namespace placelab {

/// TensorFlow's status codes, as far as placelab needs them. More may be added.
enum class ErrorCode : std::uint8_t {
  invalid_argument,
  not_found,
  failed_precondition,
  resource_exhausted,
  unimplemented,
  unavailable,
  aborted,
  internal,
};

/// TensorFlow's spelling, such as "InvalidArgument".
std::string_view to_string(ErrorCode code);

/// The one exception type that placelab throws.
class Error : public std::exception {
 public:
  /// Internal.
  template <class... Args>
  Error(ErrorCode code, fmt::format_string<Args...> format, Args&&... args)
      : code_(code), message_(fmt::format(format, std::forward<Args>(args)...)) {}

  ErrorCode code() const noexcept { return code_; }
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  ErrorCode code_;
  std::string message_;
};

// The rest of this header is internal.

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorCode::invalid_argument, format, std::forward<Args>(args)...);
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += fmt::format("{}{}", std::exchange(before, separator), item);
  }
  return text;
}

namespace printing {

// Without this, fmt's own to_string() would make every type of fmt Printable.
template <class T>
void to_string(const T&) = delete;

template <class T>
concept Printable = requires(const T& value) {
  { to_string(value) } -> std::convertible_to<std::string_view>;
};

}  // namespace printing
}  // namespace placelab

template <placelab::printing::Printable T>
struct fmt::formatter<T> : fmt::formatter<fmt::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};
