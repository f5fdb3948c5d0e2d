#include "core/placement/target.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace placelab {
namespace {

// The priorities of TensorFlow's device factories.
int type_priority(Symbol type) { return type == "GPU" ? 210 : type == "CPU" ? 70 : 50; }

}  // namespace

Target::Target(std::vector<DeviceName> devices, std::shared_ptr<const Catalog> catalog)
    : devices_(std::move(devices)),
      catalog_(std::move(catalog)),
      type_indices_(devices_.size()),
      ranked_(devices_.size()) {
  if (devices_.empty() || devices_[0].type != "CPU") {
    throw Error(ErrorCode::failed_precondition, "the first device must be a CPU");
  }
  for (const DeviceName& device : devices_) full_names_.emplace_back(to_string(device));
  const auto key = [&](DeviceId id) {
    const DeviceName& name = devices_[id];
    const bool remote = name.job != devices_[0].job || name.replica != devices_[0].replica ||
                        name.task != devices_[0].task;
    // Names sort as text, as in TensorFlow: GPU:10 comes before GPU:2.
    return std::tuple(-type_priority(name.type), name.type.view(), remote, full_names_[id].view());
  };
  std::iota(ranked_.begin(), ranked_.end(), 0);
  std::sort(ranked_.begin(), ranked_.end(), [&](int a, int b) { return key(a) < key(b); });
  for (const DeviceId id : ranked_) {
    if (types_.empty() || types_.back() != devices_[id].type) types_.push_back(devices_[id].type);
    type_indices_[id] = static_cast<int>(types_.size() - 1);
  }
  if (types_.size() > Support().size())
    reject("at most {} types of device can be present", Support().size());
}

Target Target::local(int cpus, int gpus, std::shared_ptr<const Catalog> catalog) {
  std::vector<DeviceName> names;
  names.reserve(cpus + gpus);
  for (int id = 0; id < cpus; ++id) names.push_back(DeviceName::local("CPU", id));
  for (int id = 0; id < gpus; ++id) names.push_back(DeviceName::local("GPU", id));
  return {std::move(names), std::move(catalog)};
}

std::string Target::listing() const {
  std::vector<std::string> names;
  names.reserve(devices_.size());
  for (const DeviceName& device : devices_) names.push_back(device.brief());
  return join(names);
}

std::vector<DeviceId> Target::matching(const DeviceName& pattern) const {
  std::vector<DeviceId> found;
  std::copy_if(ranked_.begin(), ranked_.end(), std::back_inserter(found),
               [&](DeviceId id) { return pattern.matches(devices_[id]); });
  return found;
}

DeviceId Target::find(Symbol full_name) const {
  const auto found = std::find(full_names_.begin(), full_names_.end(), full_name);
  return found == full_names_.end() ? kNoDevice
                                    : static_cast<DeviceId>(found - full_names_.begin());
}

Support Target::support(const Node& node) const {
  Support support;
  for (size_t i = 0; i < types_.size(); ++i) {
    if (const KernelDef* kernel = catalog_->find(node, types_[i])) support[i] = kernel->priority;
  }
  if (support != Support()) return support;
  const DeviceName request = DeviceName::request(node.device);
  const bool unknown = catalog_->signature(node.op) == nullptr;
  // Another process may have kernels that this one has never heard of.
  const bool remote =
      !request.task_only().compatible_with(devices_[0]) && catalog_->kernels(node.op).empty();
  for (size_t i = 0; i < types_.size(); ++i) {
    if (node.direct_call || remote ||
        (unknown && (types_[i] == "CPU" || types_[i] == request.type)))
      support[i] = 0;
  }
  return support;
}

std::vector<DeviceId> Target::candidates(const DeviceName& pattern, const Support& support,
                                         DeviceId preferred) const {
  std::vector<DeviceId> found = matching(pattern);
  std::erase_if(found, [&](DeviceId id) { return !support[type_indices_[id]]; });
  const auto before = [&](DeviceId a, DeviceId b) {
    return std::pair(a == preferred, support[type_indices_[a]]) >
           std::pair(b == preferred, support[type_indices_[b]]);
  };
  if (!std::is_sorted(found.begin(), found.end(), before)) {
    std::stable_sort(found.begin(), found.end(), before);
  }
  return found;
}

std::string typed_op(const Node& node, const Catalog& catalog) {
  std::set<std::string> types;
  for (const KernelDef& kernel : catalog.kernels(node.op)) {
    for (const KernelDef::Constraint& constraint : kernel.constraints) {
      if (const auto* dtype = node.attrs.find<DType>(constraint.attr)) {
        types.insert(fmt::format("{}={}", constraint.attr, *dtype));
      }
    }
  }
  return types.empty() ? node.op.str() : fmt::format("{} ({})", node.op, join(types));
}

}  // namespace placelab
