// One point of one line, as a result file has it. docs/formats.md describes the fields.
#pragma once

#include "bench/sweeps/timer.h"
#include "bench/sweeps/workloads.h"
#include "scenarios/harness/result_file.h"

namespace placelab::bench {

using scenarios::Json;

/// Checks the answer, warms up and times the step. A failure is kept in the point, as "error".
/// `devices` has at most one GPU, and `mode` matters only if it has one.
Json measured(const GraphBuilder& graph, const Workload& workload, const Devices& devices,
              const Mode& mode, SessionOptions placing, Effort effort);

/// The simulator's time for the same plan, on a host with this many GPUs.
double modelled_us(const GraphBuilder& graph, const Workload& workload, const Card& card, int gpus,
                   const Mode& mode, Policy policy);

}  // namespace placelab::bench
