#include "kernels/gpu/virtual/deferred_stream.h"

#include <algorithm>

namespace placelab {

void DeferredStream::Point::reach() const {
  if (const auto alive = stream.lock()) alive->run_until(position);
}

void DeferredStream::run_until(std::uint64_t position) {
  // Other streams go first, and so overtake any work of ours that they forgot to wait for.
  for (std::uint64_t next = done_; next < position; next = std::max(next + 1, done_)) {
    const Point awaited = queue_[next - done_].awaited;
    awaited.reach();
  }
  while (done_ < position) {
    const std::function<void()> work = std::move(queue_.front().work);
    queue_.pop_front();
    ++done_;
    if (work) work();
  }
}

}  // namespace placelab
