#include "tools/rules/traffic.h"

#include "core/ops/work.h"
#include "tools/analysis/wording.h"

namespace placelab::rules {

bool is_large(const TensorType& type) {
  constexpr std::int64_t kFewNumbers = 1024;
  return has_unknown_size(type) || type.shape.elements() > kFewNumbers;
}

std::string Traffic::text() const {
  const bool is_one = in + out == 1;
  const char* way = "from and back to";
  if (in == 0) way = "to";
  if (in > 0 && out == 0) way = "from";
  std::string text = fmt::format("{} {} copied {} the GPU", counted(in + out, "tensor"),
                                 is_one ? "is" : "are", way);
  if (known) text += ", " + bytes_text(bytes) + (is_one ? "" : " in all");
  return text + ".";
}

std::vector<Traffic> traffic_of(const PlacedModel& model, const std::vector<Nodes>& groups) {
  std::vector<int> group_of(model.placement.graph.size(), -1);
  for (int group = 0; group < std::ssize(groups); ++group) {
    for (const NodeId id : groups[group]) group_of[id] = group;
  }
  std::vector<Traffic> all(groups.size());
  for (const Step* copy : model.copies) {
    const Slot& from = model.plan.slots[copy->inputs[0]];
    const bool to_host = model.plan.slots[copy->outputs[0]].memory == kHostMemory;
    const NodeId end = to_host ? copy->node : from.tensor.node;
    if (end == kNoNode || group_of[end] < 0) continue;
    Traffic& traffic = all[group_of[end]];
    ++(to_host ? traffic.in : traffic.out);
    traffic.large |= is_large(from.type);
    traffic.known &= !has_unknown_size(from.type);
    traffic.bytes += assumed_bytes(from.type);
  }
  return all;
}

}  // namespace placelab::rules
