#include "kernels/cpu/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>

namespace placelab {
namespace {

// A forked child has none of libgomp's threads, and would wait for them for ever.
[[maybe_unused]] const int kForkHandled =
    pthread_atfork(nullptr, nullptr, [] { omp_set_num_threads(1); });

}  // namespace

int thread_count() {
#ifdef __SANITIZE_THREAD__
  return 1;
#else
  return omp_get_max_threads();
#endif
}

void set_thread_count(int count) { omp_set_num_threads(count); }

void run_in_parallel(std::int64_t count, std::int64_t grain,
                     const std::function<void(std::int64_t, std::int64_t)>& body) {
  const auto parts = static_cast<int>(std::min<std::int64_t>(thread_count(), count / grain));
  if (parts <= 1) return body(0, count);
  // Long parts start on a multiple of 64, so that threads share no cache line.
  const std::int64_t unit = grain >= 1024 ? 64 : 1;
  const std::int64_t size = ((count + parts - 1) / parts + unit - 1) / unit * unit;
  // The team keeps its size, since libgomp ends and restarts threads when that changes.
#pragma omp parallel for schedule(static, 1)
  for (int part = 0; part < parts; ++part) {
    if (part * size < count) body(part * size, std::min(count, (part + 1) * size));
  }
}

}  // namespace placelab
