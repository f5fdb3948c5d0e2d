#include "core/distribute/reducer.h"

#include "core/distribute/buckets.h"

namespace placelab {
namespace {

// A failure travels as an intent: this mark, the code's number as one character, and the message.
constexpr char kFailed = '!';

std::string types_of(const std::vector<Tensor>& tensors) {
  std::string text;
  for (const Tensor& tensor : tensors)
    text += (text.empty() ? "" : ", ") + to_string(tensor.type());
  return text;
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

bool Reducer::sum_directly(const ReplicaTensors& parts, ReplicaTensors& sums) {
  std::vector<Device*> members;
  for (size_t r = 0; r < replicas_.size(); ++r) {
    members.push_back(&devices_[replicas_[r]]);
    for (const Tensor& part : parts[r]) {
      if (part.on_host() || &part.memory() != &members.back()->memory()) return false;
    }
  }
  if (!collective_) collective_ = members[0]->join(members);
  if (!*collective_) return false;
  for (const std::vector<Tensor>& list : parts) {
    sums.emplace_back();
    for (const Tensor& part : list)
      sums.back().push_back(Tensor::allocate(part.dtype(), part.shape(), part.memory()));
  }
  (*collective_)->all_reduce(parts, sums);
  return true;
}

// One list for each replica, or one that serves for all.
ReplicaTensors Reducer::sum_here(const ReplicaTensors& parts) {
  if (parts.size() == 1 || parts[0].empty()) return {parts[0]};
  ReplicaTensors sums;
  if (sum_directly(parts, sums)) return sums;
  // Summed once and then copied, so that every replica gets the same bits.
  const Scope first = eager_.device(to_string(devices_[replicas_[0]].name()));
  sums.emplace_back();
  for (size_t i = 0; i < parts[0].size(); ++i) {
    EagerTensor total = eager_.constant(parts[0][i]);
    for (size_t r = 1; r < parts.size(); ++r)
      total = eager_.add(total, eager_.constant(parts[r][i]));
    sums[0].push_back(total.tensor());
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
  if (buckets) sums = {buckets->all_reduce(*workers_)};
  sums.resize(replicas_.size(), std::vector(sums[0]));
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
