#include "core/runtime/trace.h"

#include <map>
#include <nlohmann/json.hpp>

#include "core/graph/device_name.h"

namespace placelab {

std::string Trace::to_chrome_json() const {
  using Json = nlohmann::json;
  Json events = Json::array();
  std::map<std::string, size_t> lanes;
  const auto add = [&](const std::string& lane, const std::string& name, const auto& timed,
                       Json args) {
    const auto [entry, added] = lanes.try_emplace(lane, lanes.size());
    if (added) {
      events.push_back({{"ph", "M"},
                        {"pid", 0},
                        {"tid", entry->second},
                        {"name", "thread_name"},
                        {"args", {{"name", lane}}}});
    }
    events.push_back({{"ph", "X"},
                      {"pid", 0},
                      {"tid", entry->second},
                      {"name", name},
                      {"ts", timed.start_us},
                      {"dur", timed.duration_us},
                      {"args", std::move(args)}});
  };
  const auto brief = [](const std::string& device) {
    return DeviceName::parse_scope(device).brief();
  };

  for (const Op& op : ops) {
    add(brief(op.node.device) + (op.emulated ? " (virtual: not a GPU's times)" : ""), op.node.name,
        op,
        {{"op", op.node.op},
         {"reason", op.node.reason},
         {"host_memory", op.node.host_memory},
         {"fused_into", op.fused_into}});
  }
  for (const Transfer& transfer : transfers) {
    const Copy& copy = transfer.copy;
    add(brief(copy.from) + " to " + brief(copy.to), copy.tensor, transfer,
        {{"bytes", copy.bytes.value_or(0)}, {"consumer", transfer.consumer}});
  }
  const Json trace = {{"traceEvents", events}, {"otherData", {{"source", "measured"}}}};
  return trace.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace placelab
