#include "core/placement/eager_choice.h"

namespace placelab {
namespace {

bool is_small_integer_on_host(const EagerInput& input) {
  constexpr std::int64_t kSmall = 64;
  return (input.type.dtype == DType::int32 || input.type.dtype == DType::int64) &&
         input.device == 0 && input.type.shape.elements() <= kSmall;
}

}  // namespace

EagerChoice choose_eager_device(const Node& node, const DeviceName& request,
                                std::span<const EagerInput> inputs, const Target& target, bool soft,
                                bool pin_small_ops) {
  const Support support = target.support(node);
  const auto op = [&] { return typed_op(node, target.catalog()); };
  if (std::none_of(support.begin(), support.end(),
                   [](auto kernel) { return kernel.has_value(); })) {
    throw Error(ErrorCode::not_found, "{} has no kernel on any of {}. Use another type or op.",
                op(), target.listing());
  }
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i].type.dtype != DType::resource) continue;
    if (!support[target.type_index(inputs[i].device)]) {
      reject("{} has no kernel on {}, where its variable is", op(), target.brief(inputs[i].device));
    }
    return {inputs[i].device, ReasonCode::resource, i};
  }
  if (pin_small_ops && !inputs.empty() && !node.stateful && support[target.type_index(0)] &&
      std::all_of(inputs.begin(), inputs.end(), is_small_integer_on_host)) {
    return {0, ReasonCode::small_op};
  }

  const DeviceName task = request.task_only();
  std::vector<DeviceId> found = target.candidates(request, support);
  if (found.empty() && soft) found = target.candidates(task, support);
  if (!found.empty()) return {found[0], own_reason(target, request, support, found[0])};
  const std::string why = target.matching(request).empty()
                              ? fmt::format("the devices are {}", target.listing())
                              : "it has no kernel there";
  reject("{} asks for {}, but {}. Ask for another device{}.", op(), request.brief(), why,
         target.matching(task).empty() ? "" : ", or turn on soft placement");
}

}  // namespace placelab
