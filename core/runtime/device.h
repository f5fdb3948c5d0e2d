// Internal.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/graph/device_name.h"
#include "core/graph/ops.h"

namespace placelab {

/// A point in a device's queue.
class Timestamp {
 public:
  virtual ~Timestamp() = default;
  /// Waits for this point. `earlier` must be of the same device.
  virtual double micros_since(const Timestamp& earlier) const = 0;
};

/// A direct way for some devices to sum tensors among themselves.
class Collective {
 public:
  virtual ~Collective() = default;
  /// Both are by device, then by tensor, in that device's memory. The work is only queued.
  virtual void all_reduce(const std::vector<std::vector<Tensor>>& parts,
                          const std::vector<std::vector<Tensor>>& sums) = 0;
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
  /// `members` has this device among them. Null if they have no better way than copies.
  virtual std::unique_ptr<Collective> join(std::span<Device* const> /*members*/) { return nullptr; }
  /// For one of `ways` threads that compute at once: meanwhile its kernels use that share of the
  /// cores.
  virtual Scope share_threads(int /*ways*/) {
    return Scope([] {});
  }

 private:
  DeviceName name_;
  std::string description_;
  bool is_virtual_;
};

}  // namespace placelab
