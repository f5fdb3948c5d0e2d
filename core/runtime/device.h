// Internal.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/graph/device_name.h"
#include "core/graph/memory.h"

namespace placelab {

/// A point in a device's queue.
class Timestamp {
 public:
  virtual ~Timestamp() = default;
  /// Waits for this point. `earlier` must be of the same device.
  virtual double micros_since(const Timestamp& earlier) const = 0;
};

/// What the executor needs of a device. Kernels know more of their own. Thread-safe.
class Device {
 public:
  Device(DeviceName name, std::string description, bool is_virtual)
      : name_(name), description_(std::move(description)), is_virtual_(is_virtual) {}
  virtual ~Device() = default;

  const DeviceName& name() const { return name_; }
  const std::string& description() const { return description_; }
  /// Its times say nothing about any GPU.
  bool is_virtual() const { return is_virtual_; }

  virtual Memory& memory() = 0;
  /// Waits for all queued work, and throws if any of it failed.
  virtual void synchronize() {}
  /// Null on a device that does its work at once.
  virtual std::unique_ptr<Timestamp> stamp() { return nullptr; }
  /// The kernels and library calls queued so far.
  virtual std::int64_t launches() const { return 0; }

 private:
  DeviceName name_;
  std::string description_;
  bool is_virtual_;
};

}  // namespace placelab
