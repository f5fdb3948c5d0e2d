#include "tools/analysis/options.h"

#include "core/base/text.h"
#include "core/cost/card.h"
#include "tools/analysis/spellings.h"
#include "tools/tensorflow/catalog_file.h"
#include "tools/tensorflow/releases.h"

namespace placelab {
namespace {

constexpr int kMaxDevices = 1024;

// A name with no job is this process's.
DeviceName whole_name(std::string_view text) {
  const DeviceName given = typed_device(text);
  if (given.type.empty())
    reject("the device '{}' has no type. Write it as /job:ps/task:0/device:CPU:0 or TPU:0.", text);
  return DeviceName::local("CPU", 0).overlaid(given);
}

std::string version_for_machine(const ModelOptions& options) {
  if (!options.catalog.empty() || !needs_rocm(options.machine)) return options.tensorflow;
  if (options.tensorflow.empty()) return nearest_release({.rocm = true}).name();
  std::optional<Release> release = Release::parse(options.tensorflow);
  if (!release) return options.tensorflow;
  release->rocm = true;
  return release->name();
}

}  // namespace

std::shared_ptr<const TensorFlowCatalog> choose_catalog(const std::string& tensorflow,
                                                        const std::string& file) {
  if (file.empty()) return builtin_catalog(tensorflow);
  if (!tensorflow.empty()) reject("a catalog is of one TensorFlow, so give either it or a version");
  return load_catalog(file);
}

PlaceOptions place_options(const Graph& graph, const ModelOptions& options) {
  return {.soft = options.soft,
          .soft_functions = !options.strict,
          .entry = options.entry.empty() ? kNoNode : graph.find(options.entry)};
}

Target make_target(const ModelOptions& options) {
  std::vector<DeviceName> named;
  for (const std::string& list : options.devices) {
    for (const std::string_view text : split(list, ',')) named.push_back(whole_name(text));
  }
  const bool whole_list = std::count(named.begin(), named.end(), DeviceName::local("CPU", 0)) > 0;
  const int gpus = options.gpus.value_or(whole_list ? 0 : 1);
  if (gpus < 0 || gpus > kMaxDevices)
    reject("there can be 0 to {} GPUs, not {}", kMaxDevices, gpus);
  if (options.cpus < 1 || options.cpus > kMaxDevices)
    reject("there can be 1 to {} CPUs, not {}", kMaxDevices, options.cpus);
  if (options.soft && options.strict) reject("placement is either soft or strict");
  if (options.loop_trips.value_or(0) < 0)
    reject("a loop cannot make {} iterations", *options.loop_trips);
  const auto catalog = choose_catalog(version_for_machine(options), options.catalog);
  std::vector<DeviceName> devices = Target::local(options.cpus, gpus, catalog).devices();
  for (const DeviceName& name : named) {
    if (std::count(devices.begin(), devices.end(), name) == 0) devices.push_back(name);
  }
  return {std::move(devices), catalog};
}

}  // namespace placelab
