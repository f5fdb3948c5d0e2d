#include "core/distribute/aggregation.h"

namespace placelab {

std::string to_string(Aggregation how) {
  return how == Aggregation::sum    ? "sum"
         : how == Aggregation::mean ? "mean"
                                    : "first replica's value";
}

EagerTensor contribution(Eager& eager, Aggregation how, const EagerTensor& value, int id) {
  const DType dtype = value.type().dtype;
  if (how == Aggregation::only_first_replica) {
    const EagerTensor number = dtype == DType::boolean ? eager.cast(value, DType::int64) : value;
    return id == 0 ? number : eager.zeros_like(number);
  }
  if (how == Aggregation::sum || dtype == DType::float32 || dtype == DType::float64) return value;
  if (dtype != DType::float16)
    reject("a mean over replicas needs floats, not {}. Cast them first.", dtype);
  return eager.cast(value, DType::float32);  // The sum may overflow where the mean does not.
}

EagerTensor outcome(Eager& eager, Aggregation how, const EagerTensor& sum, DType dtype,
                    double count) {
  const DType wide = sum.type().dtype;
  const EagerTensor result = how == Aggregation::mean
                                 ? eager.div(sum, eager.constant(Tensor::filled(wide, {}, count)))
                                 : sum;
  return wide == dtype ? result : eager.cast(result, dtype);
}

}  // namespace placelab
