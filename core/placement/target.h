// Internal.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "core/graph/device_name.h"
#include "core/placement/catalog.h"

namespace placelab {

/// An index into Target::devices.
using DeviceId = int;
inline constexpr DeviceId kNoDevice = -1;
/// A memory space is named by the device that owns it. All CPUs share the host's.
inline constexpr DeviceId kHostMemory = -1;

/// In a plan: of a tensor that nothing needs, and that is never copied.
inline constexpr DeviceId kNoMemory = -2;

/// For each of Target::types(), the priority of a kernel, or nothing if there is none.
using Support = std::array<std::optional<std::int16_t>, 8>;

/// The devices and kernels to place for. Immutable.
class Target {
 public:
  /// Throws FailedPrecondition unless the first device is a CPU, which feeds and fetches use.
  Target(std::vector<DeviceName> devices, std::shared_ptr<const Catalog> catalog);
  /// CPU:0, CPU:1, ..., then GPU:0, ...
  static Target local(int cpus, int gpus, std::shared_ptr<const Catalog> catalog);

  const std::vector<DeviceName>& devices() const { return devices_; }
  DeviceId size() const { return static_cast<DeviceId>(devices_.size()); }
  const Catalog& catalog() const { return *catalog_; }
  /// The types that are present, the most preferred first.
  const std::vector<Symbol>& types() const { return types_; }
  /// Or any other device that is no CPU.
  bool has_gpu() const { return types_.size() > 1; }
  int type_index(DeviceId device) const { return type_indices_[device]; }
  bool is_cpu(DeviceId device) const { return devices_[device].type == devices_[0].type; }
  /// "GPU:0", or "CPU:0" for kHostMemory.
  std::string brief(DeviceId device) const { return devices_[std::max(device, 0)].brief(); }
  Symbol full_name(DeviceId device) const { return full_names_[std::max(device, 0)]; }
  /// "CPU:0, GPU:0".
  std::string listing() const;

  std::vector<DeviceId> matching(const DeviceName& pattern) const;
  /// kNoDevice unless `full_name` is one of the devices.
  DeviceId find(Symbol full_name) const;
  /// An op that the catalog lacks is assumed to run on the CPU, and on a type that it asks for.
  Support support(const Node& node) const;
  /// The devices that match and have a kernel, in TensorFlow's order of preference.
  std::vector<DeviceId> candidates(const DeviceName& pattern, const Support& support,
                                   DeviceId preferred = kNoDevice) const;

 private:
  std::vector<DeviceName> devices_;
  std::shared_ptr<const Catalog> catalog_;
  std::vector<Symbol> full_names_;
  std::vector<Symbol> types_;
  std::vector<int> type_indices_;
  std::vector<DeviceId> ranked_;
};

/// "Sqrt (T=int32)": an op with the types that choose its kernel.
std::string typed_op(const Node& node, const Catalog& catalog);

}  // namespace placelab
