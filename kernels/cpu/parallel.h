// Internal. The one place where OpenMP is used.
#pragma once

#include <cstdint>
#include <functional>

namespace placelab {

/// Below twice this many cheap elements, waking another thread costs more than it saves.
inline constexpr std::int64_t kGrain = 1 << 15;

/// How many threads parallel_for may use.
int thread_count();

/// For the calling thread, and for the BLAS's work on it.
void set_thread_count(int count);

void run_in_parallel(std::int64_t count, std::int64_t grain,
                     const std::function<void(std::int64_t, std::int64_t)>& body);

/// Calls `body(begin, end)` on parts of [0, count), none much smaller than `grain`, and waits.
/// `body` must not throw. It is serial under TSan, which cannot see into libgomp.
template <class Body>
void parallel_for(std::int64_t count, std::int64_t grain, const Body& body) {
  if (count < 2 * grain) return body(std::int64_t{0}, count);
  run_in_parallel(count, grain, std::cref(body));
}

}  // namespace placelab
