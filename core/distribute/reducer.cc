#include "core/distribute/reducer.h"

#include "core/distribute/buckets.h"

namespace placelab {
namespace {

// A failure travels as an intent: this mark, the code's number as one character, and the message.
constexpr char kFailed = '!';

std::string types_of(const std::vector<Tensor>& tensors) {
  std::vector<TensorType> types;
  for (const Tensor& tensor : tensors) types.push_back(tensor.type());
  return join(types);
}

[[noreturn]] void throw_disagreement(const std::vector<std::string>& intents) {
  for (const std::string& intent : intents) {
    if (intent.starts_with(kFailed))
      throw Error(static_cast<ErrorCode>(intent[1] - '0'), "{}", intent.substr(2));
  }
  // Long intents are cut short, and may then look alike.
  const auto other = std::find_if(intents.begin(), intents.end() - 1,
                                  [&](const auto& intent) { return intent != intents[0]; });
  reject(
      "the workers are out of step: worker 0 {}, and worker {} {}. All must make the same calls, "
      "on the same shapes.",
      intents[0], other - intents.begin(), *other);
}

}  // namespace

Error current_failure(std::string_view who) {
  try {
    throw;
  } catch (const Error& error) {
    return {error.code(), "{}{}", who, error.what()};
  } catch (const std::bad_alloc&) {
    return {ErrorCode::resource_exhausted, "{}out of host memory", who};
  } catch (const std::exception& error) {
    return {ErrorCode::aborted, "{}{}", who, error.what()};
  } catch (...) {
    return {ErrorCode::aborted, "{}an exception of unknown type", who};
  }
}

Reducer::Reducer(Devices devices, std::vector<int> replicas, std::shared_ptr<Workers> workers)
    : devices_(std::move(devices)),
      replicas_(std::move(replicas)),
      workers_(workers && workers->size() > 1 ? std::move(workers) : nullptr),
      eager_(devices_) {}

void Reducer::agree(const std::function<std::string()>& prepare) {
  std::string intent;
  try {
    intent = prepare();
  } catch (...) {
    const Error error =
        current_failure(workers_ ? fmt::format("on worker {}, ", workers_->rank()) : "");
    intent = fmt::format("{}{}{}", kFailed, static_cast<int>(error.code()), error.what());
  }
  ++disagreements_;
  const std::vector<std::string> intents =
      workers_ ? workers_->compare(intent) : std::vector<std::string>();
  if (!intents.empty()) throw_disagreement(intents);
  if (intent.starts_with(kFailed)) throw_disagreement({intent});
  --disagreements_;
}

// Fills in the sums of the tensors that are in their own GPUs' memory, if those have a direct way.
void Reducer::sum_directly(const ReplicaTensors& parts, ReplicaTensors& sums) {
  std::vector<Device*> members;
  for (const int device : replicas_) members.push_back(&devices_[device]);
  std::vector<size_t> chosen;
  for (size_t i = 0; i < parts[0].size(); ++i) {
    const auto at_home = [i](const std::vector<Tensor>& list, Device* device) {
      return !list[i].on_host() && &list[i].memory() == &device->memory();
    };
    if (std::equal(parts.begin(), parts.end(), members.begin(), at_home)) chosen.push_back(i);
  }
  if (chosen.empty()) return;
  // If joining or summing throws, there is no collective from then on, and copies serve.
  if (!std::exchange(joined_, true)) collective_ = members[0]->join(members);
  if (!collective_) return;
  ReplicaTensors inputs(parts.size());
  ReplicaTensors outputs(parts.size());
  for (size_t r = 0; r < parts.size(); ++r) {
    for (const size_t i : chosen) {
      const Tensor& part = inputs[r].emplace_back(parts[r][i]);
      outputs[r].push_back(sums[r][i] =
                               Tensor::allocate(part.dtype(), part.shape(), part.memory()));
    }
  }
  std::unique_ptr<Collective> in_use = std::move(collective_);
  in_use->all_reduce(inputs, outputs);
  collective_ = std::move(in_use);
}

ReplicaTensors Reducer::sum_here(const ReplicaTensors& parts) {
  if (parts.size() == 1) return parts;
  ReplicaTensors sums(parts.size(), std::vector<Tensor>(parts[0].size()));
  sum_directly(parts, sums);
  // The rest are summed once and then copied, so that every replica gets the same bits.
  const Scope first = eager_.device(to_string(devices_[replicas_[0]].name()));
  for (size_t i = 0; i < parts[0].size(); ++i) {
    if (sums[0][i].has_value()) continue;
    EagerTensor total = eager_.constant(parts[0][i]);
    for (size_t r = 1; r < parts.size(); ++r)
      total = eager_.add(total, eager_.constant(parts[r][i]));
    for (std::vector<Tensor>& list : sums) list[i] = total.tensor();
  }
  return sums;
}

ReplicaTensors Reducer::sum(std::string_view meaning,
                            const std::function<ReplicaTensors()>& parts) {
  ReplicaTensors sums;
  std::optional<Buckets> buckets;
  agree([&] {
    const ReplicaTensors given = parts();
    const std::string types = types_of(given[0]);
    const size_t first = workers_ ? workers_->rank() * given.size() : 0;
    for (size_t r = 1; r < given.size(); ++r) {
      if (types_of(given[r]) == types) continue;
      reject(
          "replica {} reduces ({}), and replica {} reduces ({}). All must give the same types and "
          "shapes.",
          first, types, first + r, types_of(given[r]));
    }
    for (const Tensor& part : given[0]) {
      if (part.dtype() == DType::boolean) reject("cannot reduce bool. Cast it first.");
    }
    sums = sum_here(given);
    if (workers_) buckets.emplace(sums[0]);
    return fmt::format("takes the {} of ({})", meaning, types);
  });
  if (buckets) sums.assign(replicas_.size(), buckets->all_reduce(*workers_));
  return sums;
}

Tensor Reducer::broadcast(std::string_view meaning, const std::function<Tensor()>& own) {
  Tensor tensor;
  agree([&] {
    tensor = own();
    if (workers_)
      tensor = workers_->rank() == 0 ? tensor.to_host()
                                     : Tensor::allocate(tensor.dtype(), tensor.shape());
    return fmt::format("{} ({})", meaning, tensor.type());
  });
  if (workers_) workers_->broadcast(tensor);
  return tensor;
}

}  // namespace placelab
