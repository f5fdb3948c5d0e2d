#include "core/graph/attrs.h"

namespace placelab {

void Attrs::set(Symbol name, Attr value) {
  if (entries_.use_count() != 1) {
    entries_ = std::make_shared<std::vector<Entry>>(entries().begin(), entries().end());
  }
  std::erase_if(*entries_, [&](const Entry& entry) { return entry.first == name; });
  entries_->emplace_back(name, std::move(value));
}

std::vector<FunctionRef> Attrs::functions() const {
  std::vector<FunctionRef> all;
  for (const auto& [name, value] : entries()) {
    if (const auto* one = std::get_if<FunctionRef>(&value)) all.push_back(*one);
    if (const auto* many = std::get_if<std::vector<FunctionRef>>(&value)) {
      all.insert(all.end(), many->begin(), many->end());
    }
  }
  return all;
}

}  // namespace placelab
