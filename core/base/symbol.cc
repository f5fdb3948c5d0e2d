#include "core/base/symbol.h"

#include <mutex>
#include <unordered_set>

namespace placelab {

Symbol::Symbol(std::string_view text) {
  if (text.empty()) return;
  static std::mutex mutex;
  // Never destroyed, since static objects hold symbols too.
  static auto* table = new std::unordered_set<std::string, TextHash, std::equal_to<>>();
  const std::scoped_lock lock(mutex);
  const auto found = table->find(text);
  text_ = found != table->end() ? &*found : &*table->emplace(text).first;
}

}  // namespace placelab
