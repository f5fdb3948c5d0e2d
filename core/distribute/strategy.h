#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/distribute/workers.h"
#include "core/runtime/eager.h"

namespace placelab {

enum class ReduceOp : std::uint8_t { sum, mean };

/// How the replicas' values for a mirrored variable become one.
enum class Aggregation : std::uint8_t { none, sum, mean, only_first_replica };

enum class Synchronization : std::uint8_t {
  /// A replica's update is aggregated, and applied to every copy. With Aggregation::none it goes to
  /// that replica's copy alone, so the replicas must give equal values, or the copies drift apart.
  on_write,
  /// Each replica updates its own copy, and a read outside run() aggregates them.
  on_read,
};

/// A value for each replica of this process.
using PerReplica = std::vector<EagerTensor>;

struct StrategyOptions {
  /// Each has a replica. By default all GPUs; or else all CPUs, or with `workers` one.
  std::vector<std::string> devices;
  /// Makes the strategy span processes. Each must have as many replicas, and make the same calls.
  std::shared_ptr<Workers> workers;
};

class Strategy;
struct MirroredVariable;  // Internal.
struct StrategyState;     // Internal.

/// What one replica's part of a step works with. Its ops run on its device, and on its own copy of
/// each mirrored variable. It lasts only for the call that it was given to.
class Replica final : public Ops<EagerTensor> {
 public:
  /// Among the replicas of all workers.
  int id() const;
  /// This replica's.
  const EagerTensor& own(const PerReplica& values) const;

  /// Waits for all replicas, and gives each the same bits. One call for a list is faster than a
  /// call for each. A mean needs floats.
  Values all_reduce(ReduceOp op, const Values& values);
  Tensor fetch(const EagerTensor& tensor);

  Scope device(std::optional<std::string_view> name) override;
  using Ops::constant;
  EagerTensor constant(const Tensor& value, Name name = {}) override;
  /// Throws: variables are made outside run().
  EagerVariable variable(const EagerTensor& initial, Name name = {}) override;

 private:
  friend class Strategy;

  Replica(StrategyState& state, int index) : state_(state), index_(index) {}
  Values emit(std::string_view op, const Values& inputs, Attrs attrs, Name name,
              const std::vector<TensorType>& declared) override;
  Values combine(Aggregation how, const Values& values, std::string_view purpose = {});

  StrategyState& state_;
  int index_;
};

/// Data-parallel training, as TensorFlow's MirroredStrategy and, with workers, its
/// MultiWorkerMirroredStrategy. An op that is called on the strategy itself runs once, eagerly, and
/// an update made so reaches every copy. Not thread-safe.
///
/// If a replica fails, or the replicas reduce different things, every worker's call throws the same
/// Error. A run() that throws has changed no mirrored variable, and the strategy stays usable.
class Strategy final : public Ops<EagerTensor> {
 public:
  explicit Strategy(const Devices& devices, const StrategyOptions& options = {});
  ~Strategy() override;

  /// Over all workers.
  int replicas() const;

  /// Variables made inside it get a copy on each replica's device, with the chief's initial value.
  /// They last as long as the strategy.
  Scope scope(Aggregation aggregation = Aggregation::none,
              Synchronization synchronization = Synchronization::on_write);
  /// The value of each local copy of a mirrored variable.
  PerReplica copies(const EagerVariable& variable);

  /// Cuts a global batch along its first axis, into parts of ceil(n / replicas()): 7 rows on three
  /// replicas give 3, 3 and 1, and 4 give 2, 2 and 0. Each worker gives the whole batch.
  PerReplica distribute(const Tensor& batch);

  /// Calls `step` for every local replica at once, each on a thread of its own, and waits.
  /// `step` may return an empty EagerTensor. It must not use the strategy itself.
  PerReplica run(const std::function<EagerTensor(Replica&)>& step);

  /// Over the replicas of all workers, element by element. With an axis, over that too, so that a
  /// mean weighs uneven parts rightly. The result is on the scope's device, or else on CPU:0.
  EagerTensor reduce(ReduceOp op, const PerReplica& values, std::optional<int> axis = {});
  Tensor fetch(const EagerTensor& tensor);
  /// Calls `body`, and returns what the strategy and its local replicas ran meanwhile, but for
  /// the sums between them.
  Trace trace(const std::function<void()>& body);

  Scope device(std::optional<std::string_view> name) override;
  using Ops::constant;
  EagerTensor constant(const Tensor& value, Name name = {}) override;
  EagerVariable variable(const EagerTensor& initial, Name name = {}) override;

 private:
  Values emit(std::string_view op, const Values& inputs, Attrs attrs, Name name,
              const std::vector<TensorType>& declared) override;
  StrategyState& outside_run() const;
  EagerTensor combine(Aggregation how, const PerReplica& values, std::optional<int> axis);
  void update_copies(std::string_view op, const MirroredVariable& variable,
                     const EagerTensor& given);

  std::unique_ptr<StrategyState> state_;
};

}  // namespace placelab
