#include "bench/sweeps/runner.h"

#include "core/cost/card.h"
#include "core/runtime/device.h"

namespace placelab::bench {
namespace {

Devices first_gpu(bool is_virtual) {
  if (is_virtual) return local_devices({.virtual_gpus = 1});
  return local_devices({.cuda_gpus = local_devices().size() > 1 ? 1 : 0});
}

}  // namespace

Runner::Runner(const Options& options)
    : options_(options),
      effort_(options.full ? Effort{2, 0.05} : Effort{1, 0.008}),
      cpu_(local_devices({.cuda_gpus = 0})),
      gpu_(first_gpu(options.on_virtual_gpu)) {
  if (!options.host.empty()) host_ = session_card(options.host);
  for (const std::string& machine : options.machines) {
    cards_.push_back(session_card(machine, options.host));
    if (!cards_.back().gpu) reject("the profile '{}' has no GPU. Give it as --host.", machine);
  }
}

Json Runner::run(const Sweep& sweep) {
  points_ = Json::array();
  for (const std::string& variant : sweep.variants) {
    if (is_first_round_) fmt::print("{:<15}{:<24}", sweep.name, variant);
    for (const std::int64_t size : sweep.sizes) {
      if (size > options_.max_size) continue;
      const Json point = {{"variant", variant}, {"x", size}};
      try {
        GraphBuilder graph;
        const Workload workload = sweep.build(graph, variant, size);

        if (sweep.compares == Compares::policies) {
          compare_policies({point, graph, workload}, sweep.modes[0]);
        } else {
          compare_devices({point, graph, workload}, sweep);
        }
      } catch (const std::exception& error) {
        add(point, nullptr, "Setting up", "measured", {{"error", error.what()}});
      }
      if (is_first_round_) fmt::print(".");
      std::fflush(stdout);
    }
    if (is_first_round_) fmt::print("\n");
  }
  return {{"name", sweep.name},
          {"title", sweep.title},
          {"note", sweep.note},
          {"x_label", sweep.x_label},
          {"points", points_}};
}

void Runner::add(Json point, const Json& mode, const std::string& series, const char* source,
                 const Json& figures) {
  point.update({{"mode", mode}, {"series", series}, {"source", source}});
  point.update(figures);
  if (point.contains("error")) {
    ++failures_;
    fmt::print("\nFAILED on {} at {}: {}\n", series, point["x"].dump(),
               point["error"].get<std::string>());
  }
  points_.push_back(std::move(point));
}

void Runner::measure_cpu(const Case& at, const Mode& mode, bool is_baseline) {
  Json figures = measured(at.graph, at.workload, cpu_, mode, {}, effort_);
  if (host_ && is_first_round_ && !figures.contains("error"))
    figures["predicted_us"] =
        modelled_us(at.graph, at.workload, *host_, 0, mode, Policy::tensorflow);
  add(at.point, is_baseline ? Json() : Json(mode.name), "CPU", "measured", figures);
}

void Runner::measure_gpu(const Case& at, const Mode& mode, const std::string& series,
                         Policy policy) {
  const bool calibrated = host_ && host_->gpu;
  const SessionOptions options{.policy = policy,
                               .machine = calibrated ? options_.host : options_.machines[0],
                               .host = options_.host};
  Json figures = measured(at.graph, at.workload, gpu_, mode, options,
                          options_.on_virtual_gpu ? Effort{1, 1e-6} : effort_);
  if (!figures.contains("error")) {
    if (options_.on_virtual_gpu) return;  // Its time is never shown as a GPU's.
    if (calibrated)
      figures["predicted_us"] = modelled_us(at.graph, at.workload, *host_, 1, mode, policy);
  }
  add(at.point, mode.name, series, "measured", figures);
}

void Runner::model(const Case& at, const Mode& mode, const std::string& series, const Card& card,
                   int gpus, Policy policy) {
  if (!is_first_round_) return;
  const double time_us = modelled_us(at.graph, at.workload, card, gpus, mode, policy);
  add(at.point, gpus == 0 ? Json() : Json(mode.name), series, "modelled",
      {{"time_us", time_us}, {"profile", card.name}});
}

void Runner::compare_devices(const Case& at, const Sweep& sweep) {
  if (sweep.compares == Compares::devices) measure_cpu(at, sweep.modes[0], true);
  for (const Mode& mode : sweep.modes) {
    if (gpu_.size() > 1) measure_gpu(at, mode, gpu_[1].description(), Policy::tensorflow);
    for (const Card& card : cards_)
      model(at, mode, card.gpu.value().name, card, 1, Policy::tensorflow);
  }
}

void Runner::compare_policies(const Case& at, const Mode& mode) {
  const Card& card = cards_[0];
  for (const auto& [name, policy] :
       {std::pair("tensorflow", Policy::tensorflow), {"cost", Policy::cost}}) {
    if (gpu_.size() > 1) measure_gpu(at, mode, fmt::format("{}, this card", name), policy);
    model(at, mode, fmt::format("{}, {}", name, card.gpu.value().name), card, 1, policy);
  }
  // The baseline is modelled too, so that the model's error favours no policy.
  model(at, mode, "all on the CPU", card, 0, Policy::tensorflow);
  measure_cpu(at, mode, false);
}

}  // namespace placelab::bench
