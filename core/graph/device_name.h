// Internal.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/base/symbol.h"

namespace placelab {

/// A device, or a pattern for one: /job:J/replica:R/task:T/device:TYPE:ID, every field optional.
struct DeviceName {
  static constexpr int kAny = -1;

  Symbol job;
  int replica = kAny;
  int task = kAny;
  Symbol type;
  int id = kAny;

  /// Reads a node's device field as TensorFlow's placer does. Empty if it is malformed.
  static std::optional<DeviceName> parse(std::string_view text);
  /// The same, where a malformed field asks for nothing.
  static DeviceName request(Symbol field) { return parse(field.view()).value_or(DeviceName()); }
  /// Reads what people write in `tf.device`, such as "gpu:0". Throws if it is malformed.
  static DeviceName parse_scope(std::string_view text);
  /// A device of this process.
  static DeviceName local(std::string_view type, int id);

  bool empty() const { return *this == DeviceName(); }
  /// Whether `device` has every field that is set here.
  bool matches(const DeviceName& device) const { return device.overlaid(*this) == device; }
  /// Whether no field is set in both, differently.
  bool compatible_with(const DeviceName& other) const {
    return overlaid(other) == other.overlaid(*this);
  }
  /// This name, with every field that `top` sets taken from there.
  DeviceName overlaid(const DeviceName& top) const;
  /// The job, replica and task.
  DeviceName task_only() const { return {job, replica, task}; }
  /// The fields of both, or empty on a conflict. If `soft`, conflicting types or ids are dropped.
  std::optional<DeviceName> merged(const DeviceName& other, bool soft) const;

  /// "GPU:0" for a device of this process; otherwise the whole name.
  std::string brief() const;

  bool operator==(const DeviceName&) const = default;
};

std::string to_string(const DeviceName& name);

}  // namespace placelab
