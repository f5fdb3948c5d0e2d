#include "core/runtime/devices.h"

#include "core/runtime/kernel.h"

namespace placelab {

Devices::Devices(std::vector<std::shared_ptr<Device>> devices, const KernelRegistry& kernels)
    : devices_(std::move(devices)), kernels_(&kernels) {
  std::vector<DeviceName> names;
  names.reserve(devices_.size());
  for (const auto& device : devices_) names.push_back(device->name());
  target_ = std::make_shared<Target>(std::move(names), kernels.catalog());
}

std::vector<std::string> Devices::names() const {
  std::vector<std::string> names;
  names.reserve(devices_.size());
  for (const auto& device : devices_) names.push_back(to_string(device->name()));
  return names;
}

Memory& Devices::memory(int id) const {
  return id == kHostMemory ? Memory::host() : devices_[id]->memory();
}

int Devices::memory_id(const Memory& memory) const {
  if (&memory == &Memory::host()) return kHostMemory;
  for (int id = 0; id < size(); ++id) {
    if (&devices_[id]->memory() == &memory) return id;
  }
  return kHostMemory;
}

}  // namespace placelab
