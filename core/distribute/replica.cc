#include "core/distribute/aggregation.h"
#include "core/distribute/strategy_state.h"

namespace placelab {

int Replica::id() const { return state_.first_id + index_; }

const EagerTensor& Replica::own(const PerReplica& values) const {
  if (std::ssize(values) != state_.local()) {
    reject("expected a value for each of {} replicas, and got {}", state_.local(), values.size());
  }
  return values[index_];
}

Tensor Replica::fetch(const EagerTensor& tensor) {
  return state_.seats[index_].eager.fetch(tensor);
}

Scope Replica::device(std::optional<std::string_view> name) {
  return state_.seats[index_].eager.device(name);
}

EagerTensor Replica::constant(const Tensor& value, Name name) {
  return state_.seats[index_].eager.constant(value, name);
}

EagerVariable Replica::variable(const EagerTensor& /*initial*/, Name /*name*/) {
  reject("a variable cannot be made inside run(). Make it in the strategy's scope().");
}

Replica::Values Replica::all_reduce(ReduceOp op, const Values& values) {
  return combine(op == ReduceOp::sum ? Aggregation::sum : Aggregation::mean, values);
}

Replica::Values Replica::combine(Aggregation how, const Values& values, std::string_view purpose) {
  Eager& eager = state_.seats[index_].eager;
  std::vector<Tensor> parts;
  for (const EagerTensor& value : values) {
    parts.push_back(contribution(eager, how, value, id()).tensor());
  }
  Values results;
  for (const Tensor& sum :
       state_.team.sum(index_, fmt::format("{}{}", how, purpose), std::move(parts))) {
    results.push_back(outcome(eager, how, eager.constant(sum, "all_reduce"),
                              values[results.size()].type().dtype, state_.total));
  }
  return results;
}

Replica::Values Replica::emit(std::string_view op, const Values& inputs, Attrs attrs, Name name,
                              const std::vector<TensorType>& declared) {
  StrategyState::Seat& seat = state_.seats[index_];
  const MirroredVariable* variable = inputs.empty() ? nullptr : state_.find(inputs[0]);
  if (variable == nullptr) return emit_on(seat.eager, op, inputs, std::move(attrs), name, declared);
  const EagerVariable& copy = variable->copies[index_];
  Values own_inputs = inputs;
  own_inputs[0] = copy.handle;
  if (is_update(op)) {
    if (variable->synchronization == Synchronization::on_write &&
        variable->aggregation != Aggregation::none) {
      own_inputs[1] = combine(variable->aggregation, {inputs.at(1)},
                              fmt::format(" for {} on {}", op, variable->label))[0];
    }
    if (!seat.saved.contains(variable)) seat.saved.emplace(variable, seat.eager.read(copy));
  }
  return emit_on(seat.eager, op, own_inputs, std::move(attrs), name, declared);
}

}  // namespace placelab
