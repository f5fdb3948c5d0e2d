// Internal. What a strategy and its replicas share.
#pragma once

#include <atomic>
#include <deque>
#include <map>

#include "core/distribute/strategy.h"
#include "core/distribute/team.h"
#include "core/ops/record.h"

namespace placelab {

struct Mirroring {
  Aggregation aggregation;
  Synchronization synchronization;
};

struct MirroredVariable : Mirroring {
  std::string label;  ///< Unique, and the same on every worker.
  std::vector<EagerVariable> copies;
};

struct StrategyState {
  StrategyState(Devices all, std::vector<int> chosen, const std::shared_ptr<Workers>& workers)
      : devices(std::move(all)),
        replica_devices(std::move(chosen)),
        first_id(workers ? workers->rank() * local() : 0),
        total(workers ? workers->size() * local() : local()),
        eager(devices),
        reducer(devices, replica_devices, workers),
        team(local(), first_id, reducer) {
    for (const int device : replica_devices) seats.emplace_back(devices, device);
  }

  /// One replica's own. Only its thread uses it during a run.
  struct Seat {
    Seat(const Devices& devices, int id)
        : device(devices[id]), eager(devices), scope(eager.device(to_string(device.name()))) {}

    Device& device;
    Eager eager;
    Scope scope;
    /// What each copy held before this run first wrote to it. Holding a value keeps an update from
    /// writing over it, so putting it back needs no memory and no kernel.
    std::map<const MirroredVariable*, EagerTensor> saved;
  };

  int local() const { return static_cast<int>(replica_devices.size()); }

  /// Null unless `handle` is a mirrored variable's.
  const MirroredVariable* find(const EagerTensor& handle) const {
    const auto found = variables.find(handle.identity());
    return found == variables.end() ? nullptr : &found->second;
  }

  Devices devices;
  std::vector<int> replica_devices;
  int first_id;
  int total;
  Eager eager;  ///< For the strategy's own ops.

  std::optional<Mirroring> mirroring;  ///< Set inside scope().
  std::map<const void*, MirroredVariable> variables;
  std::deque<Seat> seats;
  std::atomic<bool> running = false;
  Reducer reducer;
  Team team;
};

/// False for a read. Throws for any other op, since a second handle would reach only one copy.
inline bool is_update(std::string_view op) {
  const OpType type(op);
  if (!type.is(Trait::reads_variable, Trait::assigns, Trait::adds_to_variable))
    reject("{} cannot take a mirrored variable's handle. Use read().", op);
  return !type.is(Trait::reads_variable);
}

}  // namespace placelab
