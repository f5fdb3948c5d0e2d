// Internal.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "core/distribute/reducer.h"

namespace placelab {

/// The threads of this process's replicas, and the meetings at which they wait for each other.
///
/// Every replica comes to every meeting: to reduce, to say that it is done, or to say that it has
/// failed. Replica 0, on the thread that called run(), then acts for all. A meeting that goes wrong
/// is the last, and all throw its Error. So none ever waits for one that is not coming.
class Team {
 public:
  /// `reducer` must outlive the team. Replicas are called by their numbers from `first_id` on.
  Team(int size, int first_id, Reducer& reducer);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// Calls `body(replica)` for all at once, and waits. Throws the one Error that ended the run.
  void run(const std::function<void(int)>& body);
  /// From within `body`: the sums of the lists that all replicas give.
  std::vector<Tensor> sum(int replica, std::string meaning, std::vector<Tensor> parts);

 private:
  struct Arrival {
    std::string meaning;  // Empty when the replica is done.
    std::vector<Tensor> tensors;
    std::optional<Error> failure;
  };

  void dismiss();
  void serve(int replica);
  void take_part(int replica);
  void meet(int replica, Arrival arrival);
  void decide();
  void check_arrivals() const;
  void wait_for_all();

  int size_;
  int first_id_;
  Reducer& reducer_;
  // These change hands only at wait_for_all().
  const std::function<void(int)>* body_ = nullptr;  // Null tells the threads to end.
  std::vector<Arrival> arrivals_;
  std::optional<Error> failure_;
  bool announced_ = true;  // Whether the other workers know of `failure_`.

  std::mutex mutex_;
  std::condition_variable everyone_here_;
  int waiting_ = 0;
  std::atomic<std::uint64_t> round_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace placelab
