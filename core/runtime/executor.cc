#include "core/runtime/executor.h"

#include <set>

namespace placelab {
namespace {

template <class T>
T only_value(const Tensor& tensor, const Node& node) {
  if (tensor.size() != 1) {
    reject("node '{}' needs one value to decide on, and got {}", node.name, tensor.type());
  }
  return tensor.values<T>()[0];
}

}  // namespace

// The state of one step. Every body has slots of its own, so one array holds them all.
class Executor::Run {
 public:
  Run(const Executor& executor, Recorder* recorder)
      : executor_(executor),
        placement_(*executor.placement_),
        recorder_(recorder),
        slots_(executor.plan_.slots.size()) {}

  // Takes the block's arguments from `values`, and leaves its results there.
  void block(const Block& block, const std::vector<Instruction>& code,
             std::vector<Tensor>& values) {
    for (size_t i = 0; i < values.size(); ++i) slots_[block.arguments[i]] = std::move(values[i]);
    clear(block.unused);
    for (const Instruction& instruction : code) {
      if (recorder_ == nullptr) {
        execute(instruction);
      } else {
        record(instruction);
      }
      clear(instruction.step->dead);
    }
    gather(block.results, values);
    clear(block.results);
  }

 private:
  void clear(const std::vector<SlotId>& ids) {
    for (const SlotId id : ids) slots_[id].reset();
  }

  void gather(std::span<const SlotId> ids, std::vector<Tensor>& values) const {
    values.clear();
    for (const SlotId id : ids) values.push_back(slots_[id]);
  }

  void execute(const Instruction& instruction) {
    const Step& step = *instruction.step;
    if (step.kind == Step::Kind::kernel) {
      run_kernel(instruction.kernel, Call(slots_.data(), step, *instruction.worker),
                 placement_.graph.nodes[step.node], placement_.target,
                 placement_.nodes[step.node].device);
    } else if (step.kind == Step::Kind::copy) {
      copy(step);
    } else {
      control(instruction);
    }
  }

  void copy(const Step& step) {
    const Slot& target = executor_.plan_.slots[step.outputs[0]];
    try {
      slots_[step.outputs[0]] = slots_[step.inputs[0]].to(executor_.devices_.memory(target.memory));
    } catch (const Error& error) {
      throw Error(error.code(), "copying '{}' to {}: {}",
                  placement_.graph.tensor_name(target.tensor),
                  placement_.target.brief(target.device), error.what());
    }
  }

  void control(const Instruction& instruction) {
    const Step& step = *instruction.step;
    const Node& node = placement_.graph.nodes[step.node];
    const auto run = [&](size_t index, std::vector<Tensor>& values) {
      block(step.blocks[index], instruction.blocks[index], values);
      if (recorder_ != nullptr) record_handovers(step.blocks[index].results, node);
    };
    const bool branches = step.kind == Step::Kind::branch;
    const size_t chosen = branches ? choose(slots_[step.inputs[0]], step.blocks.size(), node) : 0;
    std::vector<Tensor> values;
    gather(std::span(step.inputs).subspan(branches ? 1 : 0), values);
    clear(step.dead);  // Early, so that the body may update its arguments in place.
    if (step.kind == Step::Kind::loop) {
      std::vector<Tensor> verdict;
      for (run(0, verdict = values); only_value<bool>(verdict[0], node); run(0, verdict = values)) {
        run(1, values);
        check_invariants(step, values, node);
      }
    } else {
      run(chosen, values);
    }
    for (size_t i = 0; i < values.size(); ++i) slots_[step.outputs[i]] = std::move(values[i]);
  }

  // The builder could not, if it did not know the body's shapes.
  void check_invariants(const Step& loop, const std::vector<Tensor>& values,
                        const Node& node) const {
    for (size_t i = 0; i < values.size(); ++i) {
      const Shape& invariant = executor_.plan_.slots[loop.outputs[i]].type.shape;
      if (invariant.compatible_with(values[i].shape())) continue;
      reject("variable {} of loop '{}' started with shape {}, and now has shape {}", i, node.name,
             invariant, values[i].shape());
    }
  }

  static size_t choose(const Tensor& selector, size_t branches, const Node& node) {
    if (selector.dtype() == DType::boolean) return only_value<bool>(selector, node) ? 0 : 1;
    const auto index = only_value<std::int32_t>(selector, node);
    return index < 0 ? branches - 1 : std::min<size_t>(index, branches - 1);
  }

  void record(const Instruction& instruction) {
    const Step& step = *instruction.step;
    const auto work = [&] { execute(instruction); };
    if (step.kind == Step::Kind::copy) {
      Copy copy = executor_.plan_.describe_copy(step, placement_);
      copy.bytes = slots_[step.inputs[0]].bytes();
      const std::string consumer =
          step.node == kNoNode ? "" : placement_.graph.nodes[step.node].name;
      recorder_->transfer(std::move(copy), consumer, work);
    } else if (step.kind == Step::Kind::kernel) {
      Trace::Op op{placement_.describe(step.node)};
      for (const SlotId input : step.inputs) {
        op.inputs.push_back(placement_.graph.tensor_name(executor_.plan_.slots[input].tensor));
      }
      recorder_->op(std::move(op), *instruction.worker, work);
    } else {
      // A loop takes all its inputs, a branch its selector, and a call only passes them on.
      const size_t taken = step.kind == Step::Kind::loop     ? step.inputs.size()
                           : step.kind == Step::Kind::branch ? 1
                                                             : 0;
      record_handovers(std::span(step.inputs).first(taken), placement_.graph.nodes[step.node]);
      work();
    }
  }

  void record_handovers(std::span<const SlotId> ids, const Node& node) {
    for (const SlotId id : ids)
      recorder_->handover(placement_.graph.tensor_name(executor_.plan_.slots[id].tensor),
                          node.name);
  }

  const Executor& executor_;
  const Placement& placement_;
  Recorder* recorder_;
  std::vector<Tensor> slots_;
};

Executor::Executor(std::shared_ptr<const Placement> placement, Plan plan, Devices devices,
                   Resources& resources)
    : placement_(std::move(placement)), plan_(std::move(plan)), devices_(std::move(devices)) {
  code_ = compile(plan_.main, resources);
  std::set<DeviceId> memories;
  for (const Slot& slot : plan_.slots) memories.insert(slot.memory);
  for (const DeviceId memory : memories) {
    if (memory != kHostMemory) queues_.push_back(&devices_[memory]);
  }
}

std::vector<Executor::Instruction> Executor::compile(const Block& block, Resources& resources) {
  std::vector<Instruction> code;
  for (const Step& step : block.steps) {
    Instruction& instruction = code.emplace_back(Instruction{&step});
    for (const Block& inner : step.blocks) instruction.blocks.push_back(compile(inner, resources));
    if (step.kind != Step::Kind::kernel) continue;
    const Assignment& assignment = placement_->nodes[step.node];
    instruction.kernel =
        devices_.kernels().make(*assignment.kernel, placement_->graph.nodes[step.node],
                                {resources, placement_->graph.origin(step.node)});
    const bool on_host = placement_->works_on_host(step.node, assignment.device);
    instruction.worker = &devices_[on_host ? 0 : assignment.device];
  }
  return code;
}

std::vector<Tensor> Executor::run(std::vector<Tensor> feeds, Recorder* recorder) const {
  std::exception_ptr failure;
  try {
    Run(*this, recorder).block(plan_.main, code_, feeds);
  } catch (...) {
    failure = std::current_exception();
  }
  // Waiting here charges a fault in queued work to this step, and not to the next.
  for (Device* device : queues_) {
    try {
      device->synchronize();
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
  return feeds;
}

}  // namespace placelab
