#include "core/distribute/strategy.h"

#include <cstring>

#include "core/distribute/aggregation.h"
#include "core/distribute/strategy_state.h"
#include "core/placement/target.h"

namespace placelab {
namespace {

std::vector<int> choose_devices(const Target& target, const StrategyOptions& options) {
  std::vector<int> chosen;
  for (const std::string& name : options.devices) {
    const DeviceName whole = target.devices()[0].overlaid(DeviceName::parse_scope(name));
    const DeviceId device = target.find(Symbol(to_string(whole)));
    if (device == kNoDevice)
      reject("a replica cannot be on {}: the devices are {}", name, target.listing());
    if (std::count(chosen.begin(), chosen.end(), device) > 0) reject("{} is listed twice", name);
    chosen.push_back(device);
  }
  if (!chosen.empty()) return chosen;
  for (DeviceId device = 0; device < target.size(); ++device) {
    if (target.type_index(device) == 0) chosen.push_back(device);
  }
  if (options.workers && target.is_cpu(chosen[0])) chosen.resize(1);
  return chosen;
}

Tensor rows_of(const Tensor& batch, std::int64_t first, std::int64_t count) {
  if (count == batch.shape()[0]) return batch;
  std::vector<std::int64_t> dims(batch.shape().begin(), batch.shape().end());
  dims[0] = count;
  Tensor part = Tensor::allocate(batch.dtype(), Shape(dims));
  std::memcpy(part.data(), batch.data<std::byte>() + first * (batch.bytes() / batch.shape()[0]),
              part.bytes());
  return part;
}

}  // namespace

Strategy::Strategy(const Devices& devices, const StrategyOptions& options) {
  // A mistake on one worker is told to all, who would otherwise wait for it.
  Reducer(devices, {}, options.workers).agree([&] {
    state_ = std::make_unique<StrategyState>(devices, choose_devices(devices.target(), options),
                                             options.workers);
    return fmt::format("starts a strategy with {} replicas", state_->local());
  });
}

Strategy::~Strategy() = default;

StrategyState& Strategy::outside_run() const {
  if (state_->running) {
    throw Error(ErrorCode::failed_precondition,
                "the strategy cannot be used inside run(). Use the Replica.");
  }
  return *state_;
}

int Strategy::replicas() const { return state_->total; }
Tensor Strategy::fetch(const EagerTensor& tensor) { return outside_run().eager.fetch(tensor); }
EagerTensor Strategy::constant(const Tensor& value, Name name) {
  return outside_run().eager.constant(value, name);
}
Scope Strategy::device(std::optional<std::string_view> name) {
  return outside_run().eager.device(name);
}

Trace Strategy::trace(const std::function<void()>& body) {
  StrategyState& state = outside_run();
  // Each context records by itself, so their traces are nested, and start together.
  std::vector<Trace> parts(state.local());
  const std::function<void(int)> from = [&](int r) {
    if (r == state.local()) return body();
    parts[r] = state.seats[r].eager.trace([&] { from(r + 1); });
  };
  Trace whole = state.eager.trace([&] { from(0); });
  for (const Trace& part : parts) {
    whole.ops.insert(whole.ops.end(), part.ops.begin(), part.ops.end());
    whole.transfers.insert(whole.transfers.end(), part.transfers.begin(), part.transfers.end());
  }
  return whole;
}

Scope Strategy::scope(Aggregation aggregation, Synchronization synchronization) {
  std::optional<Mirroring>& mirroring = outside_run().mirroring;
  return Scope(
      [&mirroring, outer = std::exchange(mirroring, Mirroring{aggregation, synchronization})] {
        mirroring = outer;
      });
}

EagerVariable Strategy::variable(const EagerTensor& initial, Name name) {
  StrategyState& state = outside_run();
  if (!state.mirroring) return state.eager.variable(initial, name);
  const std::string base(name.empty() ? "Variable" : name);
  const Tensor value = state.reducer.broadcast(fmt::format("makes the variable '{}'", base),
                                               [&] { return initial.tensor(); });
  MirroredVariable mirrored{*state.mirroring,
                            fmt::format("variable {} ('{}')", state.variables.size(), base)};
  state.reducer.agree([&] {
    for (StrategyState::Seat& seat : state.seats) {
      const size_t index = mirrored.copies.size();
      mirrored.copies.push_back(
          seat.eager.variable(seat.eager.constant(value),
                              index == 0 ? base : fmt::format("{}/replica_{}", base, index)));
    }
    return "has made a variable";
  });
  EagerVariable primary = mirrored.copies[0];
  state.variables.emplace(primary.handle.identity(), std::move(mirrored));
  return primary;
}

PerReplica Strategy::copies(const EagerVariable& variable) {
  StrategyState& state = outside_run();
  const MirroredVariable* mirrored = state.find(variable.handle);
  if (mirrored == nullptr)
    reject("'{}' was not made in this strategy's scope()", variable.handle.placement().name);
  PerReplica values;
  for (const EagerVariable& copy : mirrored->copies) values.push_back(state.eager.read(copy));
  return values;
}

PerReplica Strategy::distribute(const Tensor& batch) {
  StrategyState& state = outside_run();
  PerReplica parts;
  state.reducer.agree([&] {
    if (!batch.has_value() || batch.shape().rank() == 0)
      reject("a batch needs a first axis to be cut along");
    const Tensor whole = batch.to_host();
    const std::int64_t rows = whole.shape()[0];
    const std::int64_t each = (rows + state.total - 1) / state.total;
    for (int r = 0; r < state.local(); ++r) {
      const std::int64_t first = std::min(rows, (state.first_id + r) * each);
      parts.push_back(state.seats[r].eager.constant(
          rows_of(whole, first, std::min(each, rows - first)), "batch"));
    }
    return fmt::format("cuts a batch of {}", batch.type());
  });
  return parts;
}

PerReplica Strategy::run(const std::function<EagerTensor(Replica&)>& step) {
  StrategyState& state = outside_run();
  PerReplica results(state.local());
  state.running = true;
  const Scope finish([&] {
    state.running = false;
    for (StrategyState::Seat& seat : state.seats) seat.saved.clear();
  });
  try {
    state.team.run([&](int index) {
      const Scope threads = state.devices[0].share_threads(state.local());
      Replica replica(state, index);
      results[index] = step(replica);
      state.seats[index].device.synchronize();  // A fault in queued work belongs to this step.
    });
  } catch (const Error&) {
    for (int r = 0; r < state.local(); ++r) {
      StrategyState::Seat& seat = state.seats[r];
      for (const auto& [variable, value] : seat.saved)
        seat.eager.assign(variable->copies[r], value);
    }
    throw;
  }
  return results;
}

EagerTensor Strategy::reduce(ReduceOp op, const PerReplica& values, std::optional<int> axis) {
  return combine(op == ReduceOp::sum ? Aggregation::sum : Aggregation::mean, values, axis);
}

EagerTensor Strategy::combine(Aggregation how, const PerReplica& values, std::optional<int> axis) {
  StrategyState& state = outside_run();
  const bool weighted = axis && how == Aggregation::mean;
  const std::string meaning =
      axis ? fmt::format("{} over axis {}", how, *axis) : fmt::format("{} outside run()", how);
  const std::vector<Tensor> sums = state.reducer.sum(meaning, [&] {
    ReplicaTensors parts;
    for (int r = 0; r < state.local(); ++r) {
      Eager& eager = state.seats[r].eager;
      const EagerTensor part =
          contribution(eager, how, Replica(state, r).own(values), state.first_id + r);
      parts.push_back({(axis ? eager.sum(part, {{*axis}}) : part).tensor()});
      if (!weighted) continue;
      const Shape shape = part.type().shape;
      parts.back().push_back(Tensor::scalar(shape[*axis < 0 ? *axis + shape.rank() : *axis]));
    }
    return parts;
  })[0];
  const Scope destination =
      state.eager.device("");  // An empty scope means CPU:0, or the outer one.
  return outcome(state.eager, how, state.eager.constant(sums[0], "reduce"), values[0].type().dtype,
                 weighted ? sums[1].to_doubles()[0] : state.total);
}

Strategy::Values Strategy::emit(std::string_view op, const Values& inputs, Attrs attrs, Name name,
                                const std::vector<TensorType>& declared) {
  StrategyState& state = outside_run();
  const MirroredVariable* variable = inputs.empty() ? nullptr : state.find(inputs[0]);
  if (variable != nullptr && is_update(op)) {
    update_copies(op, *variable, inputs.at(1));
    return {EagerTensor()};
  }
  if (variable == nullptr || variable->synchronization == Synchronization::on_write) {
    return emit_on(state.eager, op, inputs, std::move(attrs), name, declared);
  }
  if (variable->aggregation == Aggregation::none) {
    reject("a variable that is synchronised on read needs an aggregation to be read outside run()");
  }
  return {combine(variable->aggregation, copies(variable->copies[0]), std::nullopt)};
}

// Every new value is made before any is assigned, so that a failure leaves the copies alike.
void Strategy::update_copies(std::string_view op, const MirroredVariable& variable,
                             const EagerTensor& given) {
  StrategyState& state = *state_;
  const bool assigns = OpType(op).is(Trait::assigns);
  PerReplica next;
  state.reducer.agree([&] {
    const TensorType& type = variable.copies[0].type;
    if (given.type() != type) reject("the variable is {}, but the value is {}", type, given.type());
    EagerTensor value = given;
    if (variable.synchronization == Synchronization::on_read &&
        variable.aggregation == Aggregation::sum) {
      if (!assigns) reject("a variable that is summed on read can be added to only inside run()");
      if (type.dtype == DType::int32 || type.dtype == DType::int64) {
        reject("integers cannot be shared out evenly, so assign to this variable inside run()");
      }
      // Each copy gets its share, so that a read gives the value back.
      value = outcome(state.eager, Aggregation::mean, state.eager.cast(given, DType::float64),
                      type.dtype, state.total);
    }
    for (const EagerVariable& copy : variable.copies) {
      Eager& eager = state.seats[next.size()].eager;
      const Scope there = eager.device(copy.handle.device());
      next.push_back(assigns
                         ? eager.identity(value)
                         : eager.apply(OpType(op).is_named("AssignAddVariableOp") ? "AddV2" : "Sub",
                                       {eager.read(copy), value}));
    }
    return fmt::format("runs {} on {}", op, variable.label);
  });
  for (int r = 0; r < state.local(); ++r) state.seats[r].eager.assign(variable.copies[r], next[r]);
}

}  // namespace placelab
