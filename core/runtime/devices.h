#pragma once

#include <memory>
#include <string>
#include <vector>

namespace placelab {

class Device;
class KernelRegistry;
class Memory;
class Target;

/// The devices that a session or an eager context may use; see local_devices(). Copies share them.
/// Thread-safe.
class Devices {
 public:
  /// Full names, CPUs first.
  std::vector<std::string> names() const;

  // The rest is internal.
  Devices(std::vector<std::shared_ptr<Device>> devices, const KernelRegistry& kernels);
  int size() const { return static_cast<int>(devices_.size()); }
  Device& operator[](int id) const { return *devices_[id]; }
  const KernelRegistry& kernels() const { return *kernels_; }
  const Target& target() const { return *target_; }
  /// `id` may be kHostMemory.
  Memory& memory(int id) const;
  /// kHostMemory for the host's, and for a GPU's that is not among these.
  int memory_id(const Memory& memory) const;

 private:
  std::vector<std::shared_ptr<Device>> devices_;
  const KernelRegistry* kernels_;
  std::shared_ptr<const Target> target_;
};

}  // namespace placelab
