#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "core/graph/ops.h"
#include "core/runtime/devices.h"
#include "core/runtime/trace.h"

namespace placelab {

class OpType;

/// What happens to an input that is not on its op's device.
enum class CopyPolicy : std::uint8_t {
  silent,            ///< It is copied.
  warn,              ///< It is copied, with a line to `log`.
  explicit_only,     ///< InvalidArgument, except for identity(), which is how to copy.
  silent_for_int32,  ///< As explicit_only, but int32 is copied.
};

struct EagerOptions {
  bool soft_placement = true;
  CopyPolicy copy_policy = CopyPolicy::silent;
  /// TensorFlow's TF_EAGER_ENABLE_SMALL_TENSOR_CPU_PINNING.
  bool pin_small_ops = false;
  /// Logs "Executing op OP in device DEVICE" for each op.
  bool log_placement = false;
  /// Takes each line. The default writes to standard error.
  std::function<void(const std::string&)> log;
};

/// The result of an eager op. It never changes, and any Eager on the same Devices may use it, from
/// any thread.
class EagerTensor {
 public:
  EagerTensor() = default;

  TensorType type() const;
  /// The op that made it: its device, and the reason.
  NodePlacement placement() const;
  std::string device() const { return placement().device; }
  /// Where the data is, which for a GPU's int32 results is the CPU.
  std::string backing_device() const;
  /// The data, where it is. A session on the same devices takes it as a feed without a copy.
  Tensor tensor() const;

  /// Internal. The same for all copies of one tensor.
  const void* identity() const { return state_.get(); }

 private:
  friend class Eager;
  struct Origin;
  struct State;
  State& state() const;

  std::shared_ptr<State> state_;
};

using EagerVariable = BasicVariable<EagerTensor>;

/// Runs each op as it is called, choosing its device as TensorFlow's eager mode does. A GPU's work
/// is only queued, until fetch() needs it. Not thread-safe: give each thread its own.
/// An op that throws has changed nothing.
class Eager final : public Ops<EagerTensor> {
 public:
  explicit Eager(Devices devices, EagerOptions options = {});
  ~Eager() override;

  /// Unlike a graph's, an eager scope is always a whole name: "GPU" means GPU:0.
  Scope device(std::optional<std::string_view> name) override;
  using Ops::constant;
  EagerTensor constant(const Tensor& value, Name name = {}) override;
  /// It lives for as long as a copy of its handle does.
  EagerVariable variable(const EagerTensor& initial, Name name = {}) override;

  /// Waits for the value, and brings it to the host.
  Tensor fetch(const EagerTensor& tensor);
  /// Calls `body`, and returns what ran meanwhile.
  Trace trace(const std::function<void()>& body);

 private:
  struct Context;
  using Origin = EagerTensor::Origin;

  Values emit(std::string_view op, const Values& inputs, Attrs attrs, Name name,
              const std::vector<TensorType>& declared) override;
  std::shared_ptr<Origin> choose(std::string_view op, const Values& inputs, Attrs attrs, Name name,
                                 const std::vector<TensorType>& declared);
  EagerTensor::State& own(const EagerTensor& tensor) const;
  Tensor in_memory(EagerTensor::State& tensor, int memory, const std::string& consumer);
  void check_copy(const EagerTensor::State& tensor, int device, OpType op, int port) const;

  std::unique_ptr<Context> context_;
};

}  // namespace placelab
