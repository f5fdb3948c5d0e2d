// Internal, but for HostFunction.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "core/base/symbol.h"
#include "core/graph/error.h"
#include "core/graph/tensor.h"

namespace placelab {

struct Function;
/// Nodes point straight at the functions that they call, so a graph cannot recurse.
using FunctionRef = std::shared_ptr<const Function>;

/// A user's code, run on host tensors by whichever thread runs the step.
using HostFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

using Attr = std::variant<bool, std::int64_t, double, std::string, DType, Shape, Tensor,
                          std::vector<std::int64_t>, std::vector<DType>, std::vector<Shape>,
                          std::vector<bool>, std::vector<double>, std::vector<std::string>,
                          std::vector<Tensor>, FunctionRef, std::vector<FunctionRef>, HostFunction>;

/// A node's attributes. Copies share them until one is changed.
class Attrs {
 public:
  using Entry = std::pair<Symbol, Attr>;

  Attrs() = default;
  Attrs(std::initializer_list<std::pair<std::string_view, Attr>> entries) {
    for (const auto& [name, value] : entries) set(Symbol(name), value);
  }

  explicit Attrs(std::vector<Entry> entries)
      : entries_(std::make_shared<std::vector<Entry>>(std::move(entries))) {}

  void set(Symbol name, Attr value);
  std::span<const Entry> entries() const { return entries_ ? *entries_ : std::span<const Entry>(); }

  /// Null if the attribute is missing or of another type. `name` is a Symbol or text.
  template <class T, class Name>
  const T* find(const Name& name) const {
    for (const auto& [key, value] : entries()) {
      if (key == name) return std::get_if<T>(&value);
    }
    return nullptr;
  }
  template <class T, class Name>
  const T& get(const Name& name) const {
    if (const T* value = find<T>(name)) return *value;
    reject("attribute '{}' is missing or has the wrong type", name);
  }
  template <class T>
  T get_or(std::string_view name, const T& fallback) const {
    const T* value = find<T>(name);
    return value != nullptr ? *value : fallback;
  }

  /// Every function that the attributes name, in their order.
  std::vector<FunctionRef> functions() const;

 private:
  std::shared_ptr<std::vector<Entry>> entries_;
};

}  // namespace placelab
