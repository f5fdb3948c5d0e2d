// Internal.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

namespace placelab {

/// A stream that runs its work as late, and in as awkward an order, as its waits allow. So a wait
/// that is missing shows as a wrong value every time. Not thread-safe, even across streams.
class DeferredStream : public std::enable_shared_from_this<DeferredStream> {
 public:
  /// The point after the first `position` pieces of a stream's work.
  struct Point {
    std::weak_ptr<DeferredStream> stream;
    std::uint64_t position = 0;

    /// Runs what comes before this point, and nothing else. Throws what that work throws.
    void reach() const;
  };

  void push(std::function<void()> work) { queue_.push_back({std::move(work)}); }
  void wait_for(Point point) { queue_.push_back({nullptr, std::move(point)}); }
  Point end() { return {weak_from_this(), done_ + queue_.size()}; }

 private:
  struct Item {
    std::function<void()> work;
    Point awaited;
  };

  void run_until(std::uint64_t position);

  std::deque<Item> queue_;
  std::uint64_t done_ = 0;
};

}  // namespace placelab
