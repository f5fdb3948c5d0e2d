// Internal.
#pragma once

#include <memory>
#include <vector>

#include "core/placement/plan.h"
#include "core/runtime/devices.h"
#include "core/runtime/kernel.h"
#include "core/runtime/recorder.h"

namespace placelab {

/// A plan with its kernels made. The calling thread runs CPU steps and queues GPU steps, so the
/// two overlap until a copy to the host makes it wait. Several threads may call run() at once.
class Executor {
 public:
  /// `resources` must outlive the executor.
  Executor(std::shared_ptr<const Placement> placement, Plan plan, Devices devices,
           Resources& resources);

  const Placement& placement() const { return *placement_; }
  const std::shared_ptr<const Placement>& shared_placement() const { return placement_; }
  const Plan& plan() const { return plan_; }

  /// Takes the feeds, each in its planned memory, and gives the fetches. The devices are idle when
  /// it returns or throws. `recorder` may be null.
  std::vector<Tensor> run(std::vector<Tensor> feeds, Recorder* recorder) const;

 private:
  class Run;

  // A step, with what running it needs looked up.
  struct Instruction {
    const Step* step;
    Kernel kernel;
    Device* worker = nullptr;
    std::vector<std::vector<Instruction>> blocks;
  };

  std::vector<Instruction> compile(const Block& block, Resources& resources);

  std::shared_ptr<const Placement> placement_;
  Plan plan_;
  Devices devices_;
  std::vector<Device*> queues_;  // The GPUs that the plan uses.
  std::vector<Instruction> code_;
};

}  // namespace placelab
