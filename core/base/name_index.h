// Internal.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace placelab {

/// Finds items by name, in a list that its user keeps: `name_of(i)` is the name of item i. It is
/// one array, since a map's allocation for each name was most of the time to read a large graph.
class NameIndex {
 public:
  static constexpr int kNone = -1;

  void reserve(size_t count) {
    if (2 * count < slots_.size()) return;
    std::vector<Slot> old(std::bit_ceil(2 * count + 1));
    old.swap(slots_);
    for (const Slot slot : old) {
      if (slot.item != kNone) slots_[probe(slot.hash, [](int) { return false; })] = slot;
    }
  }

  /// False, with nothing changed, if the name is taken.
  bool add(std::string_view name, int item, const auto& name_of) {
    reserve(count_ + 1);
    const std::uint32_t hash = hash_of(name);
    Slot& slot = slots_[probe(hash, [&](int other) { return name_of(other) == name; })];
    if (slot.item != kNone) return false;
    slot = {hash, item};
    ++count_;
    return true;
  }

  int find(std::string_view name, const auto& name_of) const {
    if (slots_.empty()) return kNone;
    return slots_[probe(hash_of(name), [&](int other) { return name_of(other) == name; })].item;
  }

 private:
  struct Slot {
    std::uint32_t hash = 0;
    int item = kNone;
  };

  static std::uint32_t hash_of(std::string_view name) {
    return static_cast<std::uint32_t>(std::hash<std::string_view>()(name));
  }

  // The slot of a match, or else the first free one.
  size_t probe(std::uint32_t hash, const auto& matches) const {
    for (size_t at = hash;; ++at) {
      at &= slots_.size() - 1;
      if (slots_[at].item == kNone || (slots_[at].hash == hash && matches(slots_[at].item)))
        return at;
    }
  }

  std::vector<Slot> slots_;
  size_t count_ = 0;
};

}  // namespace placelab
