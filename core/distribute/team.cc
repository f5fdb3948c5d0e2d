#include "core/distribute/team.h"

namespace placelab {

Team::Team(int size, int first_id, Reducer& reducer)
    : size_(size), first_id_(first_id), reducer_(reducer), arrivals_(size) {
  threads_.reserve(size);
  try {
    for (int replica = 1; replica < size; ++replica)
      threads_.emplace_back([this, replica] { serve(replica); });
  } catch (const std::system_error& error) {
    dismiss();
    throw Error(ErrorCode::resource_exhausted, "cannot start a thread for each of {} replicas: {}",
                size, error.what());
  }
}

Team::~Team() { dismiss(); }

void Team::dismiss() {
  {
    const std::scoped_lock lock(mutex_);
    size_ = 1 + static_cast<int>(threads_.size());
  }
  body_ = nullptr;
  wait_for_all();
  threads_.clear();
}

// Waking a sleeping thread takes longer than most waits, so first it only yields. It does not
// spin, since replicas often outnumber the cores.
void Team::wait_for_all() {
  std::unique_lock lock(mutex_);
  const auto passed = [this, mine = round_.load()] { return round_ != mine; };
  const bool last = ++waiting_ >= size_;
  if (last) {
    waiting_ = 0;
    ++round_;
  }
  lock.unlock();
  if (last) return everyone_here_.notify_all();
  for (int turn = 0; turn < 200; ++turn) {
    if (passed()) return;
    std::this_thread::yield();
  }
  lock.lock();
  everyone_here_.wait(lock, passed);
}

void Team::serve(int replica) {
  for (wait_for_all(); body_ != nullptr; wait_for_all()) take_part(replica);
}

void Team::run(const std::function<void(int)>& body) {
  body_ = &body;
  failure_.reset();
  announced_ = true;
  wait_for_all();
  take_part(0);
  // The other workers have gone on to their next meeting, and hear of it there.
  if (!announced_) reducer_.agree([&]() -> std::string { throw Error(*failure_); });
  if (failure_) throw Error(*failure_);
}

void Team::take_part(int replica) {
  Arrival last;
  try {
    (*body_)(replica);
  } catch (...) {
    last.failure = current_failure(fmt::format("replica {} failed: ", first_id_ + replica));
  }
  if (!failure_) meet(replica, std::move(last));
  wait_for_all();  // After a failure, others may still be in their bodies.
}

std::vector<Tensor> Team::sum(int replica, std::string meaning, std::vector<Tensor> parts) {
  if (!failure_) meet(replica, {std::move(meaning), std::move(parts)});
  if (failure_) throw Error(*failure_);
  return std::move(arrivals_[replica].tensors);
}

void Team::meet(int replica, Arrival arrival) {
  arrivals_[replica] = std::move(arrival);
  wait_for_all();
  if (replica == 0) decide();
  wait_for_all();
}

void Team::check_arrivals() const {
  for (const Arrival& arrival : arrivals_) {
    if (arrival.failure) throw Error(*arrival.failure);
  }
  const auto doing = [&](int r) {
    return arrivals_[r].meaning.empty() ? "is done" : "takes the " + arrivals_[r].meaning;
  };
  for (int r = 1; r < size_; ++r) {
    if (arrivals_[r].meaning == arrivals_[0].meaning) continue;
    reject(
        "the replicas are out of step: replica {} {}, and replica {} {}. All must make the same "
        "reductions.",
        first_id_, doing(0), first_id_ + r, doing(r));
  }
}

void Team::decide() {
  const int disagreements = reducer_.disagreements();
  try {
    if (arrivals_[0].meaning.empty()) {
      return reducer_.agree([&] {
        check_arrivals();
        return "is done with its step";
      });
    }
    ReplicaTensors sums = reducer_.sum(arrivals_[0].meaning, [&] {
      check_arrivals();
      ReplicaTensors parts;
      for (Arrival& arrival : arrivals_) parts.push_back(std::move(arrival.tensors));
      return parts;
    });
    for (int r = 0; r < size_; ++r) arrivals_[r].tensors = std::move(sums[r]);
  } catch (...) {
    failure_ = current_failure("");
    announced_ = reducer_.disagreements() > disagreements;
    arrivals_.assign(size_, {});
  }
}

}  // namespace placelab
