// Internal.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace placelab {

/// An interned string, for the few names that a graph repeats: ops, attributes and devices.
/// Copies and comparisons cost one pointer. Thread-safe; the text lives as long as the process.
class Symbol {
 public:
  Symbol() = default;
  explicit Symbol(std::string_view text);

  std::string_view view() const { return text_ != nullptr ? *text_ : std::string_view(); }
  std::string str() const { return std::string(view()); }
  bool empty() const { return text_ == nullptr; }

  bool operator==(const Symbol&) const = default;
  bool operator==(std::string_view text) const { return view() == text; }

  struct Hash {
    size_t operator()(Symbol symbol) const { return std::hash<const void*>()(symbol.text_); }
  };

 private:
  const std::string* text_ = nullptr;
};

inline std::string_view to_string(Symbol symbol) { return symbol.view(); }

/// Lets a container of strings be searched by string_view.
struct TextHash : std::hash<std::string_view> {
  using is_transparent = void;
};

}  // namespace placelab
