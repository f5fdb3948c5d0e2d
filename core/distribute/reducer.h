// Internal.
#pragma once

#include <functional>
#include <memory>

#include "core/distribute/workers.h"
#include "core/runtime/device.h"
#include "core/runtime/eager.h"

namespace placelab {

/// By local replica, then by position in the list that each gave.
using ReplicaTensors = std::vector<std::vector<Tensor>>;

/// Does the collectives of all replicas of this process, and its part of those between processes.
/// Not thread-safe.
///
/// Nothing that can fail stands between an agreement and the transfer that follows it. So no worker
/// ever waits in a transfer for one that is not coming.
class Reducer {
 public:
  /// `workers` may be null.
  Reducer(Devices devices, std::vector<int> replicas, std::shared_ptr<Workers> workers);

  /// Calls `prepare`, which says what this worker will do next. If it throws on any worker, or they
  /// do not all say the same, the same Error is thrown on all.
  void agree(const std::function<std::string()>& prepare);

  /// The sums over all replicas, for each local one. Where `parts` throws or the lists differ, it
  /// fails as agree() does. `meaning` tells apart calls that must not be paired.
  ReplicaTensors sum(std::string_view meaning, const std::function<ReplicaTensors()>& parts);
  /// The tensor of the chief.
  Tensor broadcast(std::string_view meaning, const std::function<Tensor()>& own);

  /// How many times agree() has thrown. After any other Error, the other workers do not know yet.
  int disagreements() const { return disagreements_; }

 private:
  ReplicaTensors sum_here(const ReplicaTensors& parts);
  void sum_directly(const ReplicaTensors& parts, ReplicaTensors& sums);

  Devices devices_;
  std::vector<int> replicas_;
  std::shared_ptr<Workers> workers_;
  Eager eager_;
  bool joined_ = false;
  std::unique_ptr<Collective> collective_;  // Made on first use; null if there is none.
  int disagreements_ = 0;
};

/// The exception being handled, as an Error whose message starts with `who`.
Error current_failure(std::string_view who);

}  // namespace placelab
