#include "core/graph/attrs.h"

namespace placelab {

void Attrs::set(Symbol name, Attr value) {
  if (entries_.use_count() != 1) {
    entries_ = std::make_shared<std::vector<Entry>>(entries().begin(), entries().end());
  }
  std::erase_if(*entries_, [&](const Entry& entry) { return entry.first == name; });
  entries_->emplace_back(name, std::move(value));
}

}  // namespace placelab
