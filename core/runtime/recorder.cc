#include "core/runtime/recorder.h"

namespace placelab {

double Recorder::now_us() const {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start_)
      .count();
}

void Recorder::op(Trace::Op op, Device& worker, const std::function<void()>& work) {
  if (!origins_.contains(&worker)) origins_[&worker] = {worker.stamp(), now_us()};
  const std::int64_t launches = worker.launches();
  std::unique_ptr<Timestamp> start = worker.stamp();
  op.start_us = now_us();
  work();
  op.duration_us = now_us() - op.start_us;
  if (start) {
    queued_.push_back({trace_.ops.size(), &origins_[&worker], std::move(start), worker.stamp()});
  }
  op.emulated = worker.is_virtual();
  op.launches = static_cast<int>(worker.launches() - launches);
  trace_.ops.push_back(std::move(op));
}

void Recorder::transfer(Copy copy, std::string consumer, const std::function<void()>& work) {
  const double start_us = now_us();
  work();
  trace_.transfers.push_back({std::move(copy), std::move(consumer), start_us, now_us() - start_us});
}

Trace Recorder::finish() {
  for (const auto& [op, origin, start, end] : std::exchange(queued_, {})) {
    trace_.ops[op].duration_us = end->micros_since(*start);
    trace_.ops[op].start_us = origin->host_us + start->micros_since(*origin->stamp);
  }
  return std::exchange(trace_, {});
}

}  // namespace placelab
