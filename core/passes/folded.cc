#include "core/passes/folded.h"

namespace placelab {
namespace {

void for_each_field(auto& folded, const auto& visit) {
  visit("_folded_nodes", folded.nodes);
  visit("_folded_scale", folded.scale);
  visit("_folded_bias", folded.bias);
  visit("_folded_low", folded.low);
  visit("_folded_high", folded.high);
  visit("_folded_swish", folded.swish);
  visit("_folded_lane", folded.lane);
}

}  // namespace

std::optional<Folded> Folded::of(const Node& node) {
  if (!node.op.is(Trait::weighted)) return std::nullopt;
  Folded folded;
  for_each_field(
      folded, [&](std::string_view name, auto& field) { field = node.attrs.get_or(name, field); });
  return folded.nodes.empty() ? std::nullopt : std::optional(folded);
}

void Folded::store(Node& node) const {
  for_each_field(*this, [&](std::string_view name, const auto& field) {
    node.attrs.set(Symbol(name), field);
  });
}

}  // namespace placelab
