// Sets a text or a run beside the model that it came from.
#include <unordered_map>

#include "core/base/text.h"
#include "tools/commands/commands.h"
#include "tools/diagnose/diagnose.h"

namespace placelab {
namespace {

// "a/b", and "b".
std::vector<std::string_view> name_tails(std::string_view name) {
  std::vector<std::string_view> tails = {name};
  for (size_t slash = 0; (slash = name.find('/')) != std::string_view::npos;)
    tails.push_back(name = name.substr(slash + 1));
  return tails;
}

// The run and the model may each have calls around a function that the other lacks.
void compare_run(ObservedRun& run, const PlacedModel& model) {
  using Index = std::unordered_map<std::string_view, std::vector<NodeId>>;
  Index by_name;
  Index by_tail;
  for (NodeId id = 0; id < model.placement.graph.size(); ++id) {
    if (model.node(id).generated) continue;
    by_name[model.node(id).name].push_back(id);
    for (const std::string_view tail : name_tails(model.node(id).name)) by_tail[tail].push_back(id);
  }
  for (const ObservedRun::Op& op : run.ops) {
    // Such as _MklMatMul, which has taken the name of a MatMul.
    const bool is_rewritten = op.type.empty() || op.type.starts_with('_');
    std::vector<std::string> predicted;
    const auto look_up = [&](const Index& index, std::string_view name) {
      const auto found = index.find(name);
      if (!predicted.empty() || found == index.end()) return;
      for (const NodeId id : found->second) {
        const auto device = DeviceName::parse(model.placement.describe(id).device);
        if (device && !device->empty() && (is_rewritten || model.node(id).op.view() == op.type))
          predicted.push_back(device->brief());
      }
    };
    look_up(by_name, op.name);
    look_up(by_tail, op.name);
    for (const std::string_view tail : name_tails(op.name)) look_up(by_name, tail);
    if (predicted.empty()) continue;
    ++run.compared;
    const auto agrees = [&](const std::string& device) {
      return device == op.device || device.starts_with(op.device + ":");
    };
    if (std::ranges::none_of(predicted, agrees))
      run.mismatches.push_back({op.name, op.device, predicted[0]});
  }
}

}  // namespace

void take_target(const Diagnosis& diagnosis, ModelOptions& options) {
  constexpr int kMostDevices = 64;
  if (options.gpus || options.cpus != 1 || !options.devices.empty()) return;
  std::vector<std::string_view> shown;
  if (const auto listed = diagnosis.facts.find("available"); listed != diagnosis.facts.end()) {
    shown = split(listed->second, ',');
  } else if (diagnosis.run) {
    for (const ObservedRun::Device& device : diagnosis.run->devices)
      shown.emplace_back(device.name);
  }
  if (!shown.empty()) options.devices = {"CPU:0"};
  for (const std::string_view name : shown) {
    // Where there is a GPU:1, there is a GPU:0.
    std::optional<DeviceName> device = DeviceName::parse(
        name.starts_with('/') ? std::string(name) : fmt::format("/device:{}", name));
    for (; device && device->id >= 0 && device->id < kMostDevices; --device->id)
      options.devices.push_back(to_string(*device));
  }
}

void add_model(Diagnosis& diagnosis, const ModelFile& file, const ModelOptions& options) {
  const Report& report = diagnosis.model.emplace(explain(file, options));
  if (report.placed()) {
    if (diagnosis.run) compare_run(*diagnosis.run, *report.model);
  } else if (Report repair = fix(file, options); repair.placed()) {
    diagnosis.repair = std::move(repair);
  }
}

}  // namespace placelab
