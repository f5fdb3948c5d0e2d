// Internal.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <vector>

namespace placelab {

/// Reserves room, in huge pages where the system has them: page faults are otherwise a quarter of
/// the time that a large graph takes.
template <class T>
void reserve_large(std::vector<T>& items, size_t count) {
  constexpr std::uintptr_t kPage = 4096;
  items.reserve(count);
  const size_t bytes = items.capacity() * sizeof(T);
  if (bytes < 4 << 20) return;
  auto* first = reinterpret_cast<char*>(items.data());
  // Only advice: a refusal is harmless.
  madvise(first + kPage - reinterpret_cast<std::uintptr_t>(first) % kPage, bytes - 2 * kPage,
          MADV_HUGEPAGE);
}

}  // namespace placelab
