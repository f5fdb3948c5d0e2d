#include "tools/commands/device_requests.h"

#include <set>

namespace placelab {
namespace {

constexpr int kMaxRounds = 8;

std::string request_for(const DeviceName& device) {
  const bool local = device == DeviceName::local(device.type.view(), device.id);
  return to_string(local ? DeviceName{.type = device.type, .id = device.id} : device);
}

// Pins what is not yet where it should be. A pin can move others, so the result needs a new look.
void pin_strays(const PlacedModel& before, const Placement& now,
                const std::vector<DeviceId>& wanted, Edits& edits) {
  const std::vector<DeviceName>& devices = now.target.devices();
  const auto strays = [&](NodeId id) {
    const FlatNode& node = now.graph.nodes[id];
    return wanted[id] != kNoDevice && wanted[id] != now.nodes[id].device && !node.generated &&
           node.within == kNoNode;
  };
  const auto pin = [&](NodeId id) {
    Edit& edit = edits[key_of(before.placement.graph, now.graph.nodes[id].source)];
    return !std::exchange(edit.device, edit.device.value_or(request_for(devices[wanted[id]])));
  };
  const auto follows = [&](NodeId id) {
    const ReasonCode code = now.nodes[id].reason.code;
    return code == ReasonCode::follows_consumers || code == ReasonCode::follows_input;
  };
  // A body's variables are pinned where they are made, and its other nodes go by its call.
  const auto waits = [&](NodeId id) {
    const auto [code, cause] = now.nodes[id].reason;
    return follows(id) || (cause != kNoNode && now.graph.nodes[cause].op.is(Trait::argument));
  };
  // One member moves a group, unless others ask for the old device.
  for (const bool all : {false, true}) {
    bool pinned = false;
    std::set<NodeId> groups;
    for (NodeId id = 0; id < now.graph.size(); ++id) {
      if (!strays(id)) continue;
      const FlatNode& node = now.graph.nodes[id];
      const bool objects = !DeviceName::request(node.device).matches(devices[wanted[id]]);
      const bool variable = node.is_variable();
      if (all || objects || ((variable || !waits(id)) && groups.insert(now.nodes[id].group).second))
        pinned = pin(id) || pinned;
    }
    if (pinned) return;
  }
}

}  // namespace

Edits requests_for(const ModelFile& file, const PlacedModel& before,
                   const std::vector<DeviceId>& wanted) {
  const Target& target = before.placement.target;
  Edits good;
  std::optional<Placement> now;
  for (int round = 0; round < kMaxRounds; ++round) {
    Edits edits = good;
    pin_strays(before, now ? *now : before.placement, wanted, edits);
    if (edits == good) break;
    // Requests change no node's number.
    now.emplace(
        place(file.import(catalog_of(target), {.edits = edits, .xla = before.options.xla}).graph,
              target, before.place_options()));
    if (!now->problems.empty()) break;
    good = std::move(edits);
  }
  return good;
}

}  // namespace placelab
