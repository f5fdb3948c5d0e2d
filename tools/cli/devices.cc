#include <nlohmann/json.hpp>

#include "core/graph/error.h"
#include "core/runtime/device.h"
#include "kernels/gpu/discovery.h"
#include "kernels/local_devices.h"
#include "tools/cli/commands.h"

namespace placelab::cli {

void devices(bool json) {
  using Json = nlohmann::ordered_json;
  const Devices found = local_devices();
  Json result = {{"format", 1}, {"devices", Json::array()}, {"problems", Json::array()}};
  std::string text;
  for (int id = 0; id < found.size(); ++id) {
    Device& device = found[id];
    result["devices"].push_back({{"name", to_string(device.name())},
                                 {"description", device.description()},
                                 {"memory_bytes", device.memory().capacity_bytes()}});
    text += fmt::format("{}  {}\n", device.name().brief(), device.description());
  }
  const CudaFacts& facts = cuda_facts();
  for (const GpuProblem& problem : diagnose(facts).problems) {
    result["problems"].push_back(
        {{"code", problem.code}, {"message", problem.message}, {"fix", problem.fix}});
    text += fmt::format("\n{}{}\n  {}\n", found.size() == 1 ? "No GPU. " : "", problem.message,
                        problem.fix);
  }
  if (facts.visible_devices && !facts.cards.empty()) {
    text += fmt::format("\nCUDA_VISIBLE_DEVICES is '{}', so other cards may be hidden.\n",
                        *facts.visible_devices);
  }
  fmt::print("{}", json ? result.dump(2, ' ', false, Json::error_handler_t::replace) + "\n" : text);
}

}  // namespace placelab::cli
