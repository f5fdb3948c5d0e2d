#include "core/ops/record.h"

#include <fnmatch.h>

#include "core/base/text.h"
#include "core/ops/families.h"

namespace placelab {
namespace {

OpRecord make_record(std::string_view name, ShapeRule shape, const CostRule& cost,
                     Records::Traits traits) {
  OpRecord record{Symbol(name), 0, shape, cost};
  for (const Trait trait : traits) record.traits |= std::uint64_t{1} << static_cast<int>(trait);
  return record;
}

}  // namespace

Records& Records::all() {
  // Never destroyed, since static objects hold nodes too.
  static Records* const records = [] {
    using namespace records;
    auto* made = new Records;
    for (const auto add : {add_arrays,
                           add_control_flow,
                           add_elementwise,
                           add_gathers,
                           add_linear_algebra,
                           add_lists,
                           add_networks,
                           add_products,
                           add_rearranging,
                           add_reductions,
                           add_selection,
                           add_slices,
                           add_special_functions,
                           add_variables,
                           add_images,
                           add_input_pipelines,
                           add_random,
                           add_sparse,
                           add_training,
                           add_refusals})
      add(*made);
    return made;
  }();
  return *records;
}

void Records::add(std::string_view ops, ShapeRule shape, const CostRule& cost, Traits traits) {
  const std::scoped_lock lock(mutex_);
  for (const std::string_view part : split(ops, ';')) {
    const size_t bracket = part.find('(');
    for (const std::string_view name : split(part.substr(0, bracket))) {
      OpRecord record = make_record(name, shape, cost, traits);
      if (bracket != std::string_view::npos) record.signature = Signature::parse(trimmed(part));
      OpRecord& entry = records_[record.name.view()];
      if (entry.shape != nullptr || entry.traits != 0 || entry.cost.kind != kUnlistedOps)
        throw Error(ErrorCode::internal, "{} has two records", name);
      entry = std::move(record);
    }
  }
}

void Records::add_pattern(std::string_view ops, ShapeRule shape, const CostRule& cost,
                          Traits traits) {
  const std::scoped_lock lock(mutex_);
  for (const std::string_view pattern : split(ops))
    patterns_.push_back(make_record(pattern, shape, cost, traits));
}

void Records::add_refusal(std::string_view ops, const records::Refusal& refusal) {
  for (const std::string_view name : split(ops))
    records_.at((*this)[name].name.view()).refusals.push_back(&refusal);
}

const OpRecord& Records::operator[](std::string_view name) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = records_.find(name); found != records_.end()) return found->second;
  const auto pattern = std::find_if(patterns_.begin(), patterns_.end(), [&](const OpRecord& each) {
    return fnmatch(each.name.str().c_str(), std::string(name).c_str(), 0) == 0;
  });
  OpRecord record = pattern == patterns_.end() ? OpRecord() : *pattern;
  record.name = Symbol(name);
  return records_[record.name.view()] = record;
}

std::vector<const Signature*> Records::signatures() const {
  const std::scoped_lock lock(mutex_);
  std::vector<const Signature*> all;
  for (const auto& [name, record] : records_) {
    if (record.signature) all.push_back(&*record.signature);
  }
  return all;
}

}  // namespace placelab
