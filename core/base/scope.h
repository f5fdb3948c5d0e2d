#pragma once

#include <functional>
#include <utility>

namespace placelab {

/// Ends a device, colocation or dependency scope when destroyed. Scopes end in reverse order, and
/// before whatever made them.
class [[nodiscard]] Scope {
 public:
  /// Internal.
  explicit Scope(std::function<void()> leave) : leave_(std::move(leave)) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { leave_(); }

 private:
  std::function<void()> leave_;
};

}  // namespace placelab
