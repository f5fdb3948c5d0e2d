#include "core/cost/step_tasks.h"

#include <numeric>

#include "core/cost/op_cost.h"
#include "core/graph/op_table.h"

namespace placelab {
namespace {

// Past this many tasks, nested loops are taken once.
constexpr int kUnrollLimit = 200'000;

// A copy to or from the host passes through pinned chunks, as in GpuQueue.
Link host_link(const LinkProfile& link, double gb_per_s, int gpu, bool from_gpu) {
  const auto [slower, faster] = std::minmax(gb_per_s, link.staging_gb_per_s);
  return {link.latency_us, 1e3 * slower, 8 << 20, 1e3 * faster, gpu, true, from_gpu};
}

Machine make_machine(const Target& target, const Profile& profile) {
  if (target.size() > kMaxProcessors)
    reject("the cost model takes at most {} devices", kMaxProcessors);
  Machine machine{
      .host_dispatches = true, .step_us = profile.cpu.step_us, .wait_us = profile.link.latency_us};
  const LinkProfile& link = profile.link;
  for (DeviceId from = 0; from < target.size(); ++from) {
    if (target.is_cpu(from)) {
      machine.processors.push_back({0, 1e9 * profile.cpu.capacity_gb});
    } else if (profile.gpu) {
      machine.processors.push_back({from, 1e9 * profile.gpu->capacity_gb});
    } else {
      reject(
          "the profile '{}' has no GPU, so it cannot price {}. Use one of {}, with this one as the "
          "host.",
          profile.name, target.brief(from), join(builtin_profiles()));
    }
    for (DeviceId to = 0; to < target.size(); ++to) {
      machine.links.push_back(target.is_cpu(from) ? host_link(link, link.upload_gb_per_s, to, false)
                              : target.is_cpu(to)
                                  ? host_link(link, link.download_gb_per_s, from, true)
                                  : Link{.latency_us = link.latency_us,
                                         .bytes_per_us = 1e3 * link.peer_gb_per_s,
                                         .channel = to,
                                         .holds_source = true});
    }
  }
  return machine;
}

double footprint(double bytes) {
  return bytes == 0 || bytes > 0x1p62
             ? bytes
             : static_cast<double>(Memory::rounded(static_cast<std::int64_t>(bytes)));
}

class TaskBuilder {
 public:
  TaskBuilder(const Placement& placement, const Plan& plan, const Profile& profile,
              const Assumptions& assumptions)
      : placement_(placement),
        plan_(plan),
        profile_(profile),
        assumptions_(assumptions),
        slots_(plan.slots.size()),
        parents_(placement.nodes.size()),
        counted_(placement.nodes.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  StepTasks build() {
    TaskGraph& graph = result_.graph;
    graph.machine = make_machine(placement_.target, profile_);
    graph.fixed_order = true;
    for (size_t i = 0; i < plan_.main.arguments.size(); ++i) {
      const Slot& feed = plan_.slots[plan_.main.arguments[i]];
      const Shape& shape =
          assumptions_.feed_shapes.empty() ? feed.type.shape : assumptions_.feed_shapes[i];
      slots_[plan_.main.arguments[i]] =
          add_value({feed.type.dtype, shape}, {.memory = std::max(feed.memory, 0)});
      graph.kept.push_back(static_cast<int>(i));  // The caller holds it.
    }
    add_steps(plan_.main);
    add_fetches();
    for (const auto& [handle, last] : variables_) graph.kept.push_back(last.value);
    number_groups();
    return std::move(result_);
  }

 private:
  struct Known {
    int value = -1;
    TensorType type;
    Tensor constant;
    NodeId variable = kNoNode;  // For a handle: the node that made it.
  };
  using Task = TaskGraph::Task;

  template <class Test>
  ProcessorSet devices_where(const Test& test) const {
    ProcessorSet set = 0;
    for (DeviceId device = 0; device < placement_.target.size(); ++device) {
      if (test(device)) set |= ProcessorSet{1} << device;
    }
    return set;
  }
  ProcessorSet host_outputs(Endpoint port) const {
    return devices_where(
        [&](DeviceId device) { return placement_.output_memory(port, device) == kHostMemory; });
  }

  Known add_value(TensorType type, TaskGraph::Value value) {
    if (!type.bytes()) ++result_.unknown_shapes;
    value.bytes = assumed_bytes(type);
    value.footprint = footprint(value.bytes);
    result_.graph.values.push_back(value);
    return {static_cast<int>(result_.graph.values.size() - 1), std::move(type)};
  }

  Known add_output(Task& task, Endpoint port, TensorType type, bool resident = false) {
    Known output = add_value(
        std::move(type),
        {.producer = result_.graph.size(), .resident = resident, .on_host = host_outputs(port)});
    task.outputs.push_back(output.value);
    return output;
  }

  NodeId root(NodeId node) {
    node = placement_.nodes[node].group;
    while (parents_[node] != node) node = parents_[node] = parents_[parents_[node]];
    return node;
  }

  void add_input(Task& task, NodeId node, const Known& input, ProcessorSet on_host) {
    task.inputs.push_back({input.value, on_host});
    // A function's argument is placed apart from its variable, and yet must move with it.
    if (input.type.dtype != DType::resource) return;
    parents_[root(node)] = root(result_.task_nodes[result_.graph.values[input.value].producer]);
  }

  void add_task(Task task, NodeId node) {
    task.times.resize(placement_.target.size(), {0, node == kNoNode ? 0 : profile_.cpu.op_us});
    result_.graph.tasks.push_back(std::move(task));
    result_.task_nodes.push_back(node);
  }

  // The host reads a predicate or an index.
  void decide_on(const Known& input) {
    add_task({.inputs = {{input.value}}, .times = {{0, profile_.cpu.op_us}}}, kNoNode);
  }

  // Passes values across the edge of a body, into the memory that the plan has for `target`.
  Known carry(const std::vector<Known>& choices, SlotId target) {
    const Slot& slot = plan_.slots[target];
    if (slot.anchor.node == kNoNode) return choices[0];
    Task task{.reuse = TaskGraph::Reuse::first_input};
    for (const Known& choice : choices)
      add_input(task, slot.anchor.node, choice, host_outputs(slot.anchor));
    Known output = add_output(task, slot.anchor, choices[0].type);
    add_task(std::move(task), slot.anchor.node);
    output.variable = choices[0].variable;
    return output;
  }

  // Where the graph left a shape open, the feeds may have settled it.
  static std::vector<TensorType> output_types(const Node& node, const Operands& operands) {
    std::vector<TensorType> types = node.outputs;
    const OpDef* def = find_op(node.op.view());
    if (types.empty() || types[0].bytes() || def == nullptr || def->shape == nullptr) return types;
    try {
      types[0].shape = def->shape(operands, node.attrs);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the kernel will say what is wrong.
    }
    return types;
  }

  void add_kernel(const Step& step) {
    const Node& node = placement_.graph.nodes[step.node];
    Task task;
    Operands operands;
    for (int port = 0; port < std::ssize(step.inputs); ++port) {
      const Known& input = slots_[step.inputs[port]];
      operands.add(input.type, input.constant);
      add_input(task, step.node, input, devices_where([&](DeviceId device) {
                  return placement_.input_memory(step.node, port, device) == kHostMemory;
                }));
    }
    const NodeId variable = step.inputs.empty() ? kNoNode : slots_[step.inputs[0]].variable;
    const std::vector<TensorType> types = node.op == "ReadVariableOp"
                                              ? std::vector{variables_.at(variable).type}
                                              : output_types(node, operands);
    const bool resident = node.op == "Const";
    for (int port = 0; port < std::ssize(types); ++port) {
      slots_[step.outputs[port]] = add_output(task, {step.node, port}, types[port], resident);
    }
    if (node.op == "Const") slots_[step.outputs[0]].constant = node.attrs.get<Tensor>("value");
    if (node.op == "Shape" && operands.types[0].bytes()) {
      const Shape& shape = operands.types[0].shape;
      slots_[step.outputs[0]].constant = Tensor::of(std::vector(shape.begin(), shape.end()));
    }
    if (resident && !counted_[step.node]) task.resident_bytes = footprint(assumed_bytes(types[0]));
    counted_[step.node] = true;

    const OpCost cost = op_cost(node, operands, types);
    task.temporary_bytes = footprint(cost.temporary_bytes);
    task.reuse = cost.family == Family::view ? TaskGraph::Reuse::first_input
                 : cost.in_place             ? TaskGraph::Reuse::dead_input
                                             : TaskGraph::Reuse::none;
    if (node.op == "VarHandleOp") open_variable(task, step);
    if (variable != kNoNode && !types.empty())
      slots_[step.outputs[0]].variable = node.is_identity() ? variable : kNoNode;
    if (variable != kNoNode && node.op.view().ends_with("VariableOp"))
      use_variable(task, step, variables_.at(variable));
    for (DeviceId device = 0; device < placement_.target.size(); ++device) {
      const bool queued = profile_.gpu && !placement_.target.is_cpu(device) && cost.launches > 0 &&
                          !placement_.works_on_host(step.node, device);
      task.times.push_back(queued ? TaskGraph::Time{gpu_time_us(cost, *profile_.gpu),
                                                    host_overhead_us(cost, profile_.cpu) +
                                                        cost.launches * profile_.gpu->launch_us}
                                  : TaskGraph::Time{0, cpu_time_us(cost, profile_.cpu)});
    }
    add_task(std::move(task), step.node);
  }

  // A variable is a chain of values, so that the simulator sees when two are alive at once. The
  // first is a hidden output of the handle's task.
  void open_variable(Task& task, const Step& step) {
    const Attrs& attrs = placement_.graph.nodes[step.node].attrs;
    const auto held = assumptions_.variable_shapes.find(step.node);
    const Shape& shape =
        held != assumptions_.variable_shapes.end() ? held->second : attrs.get<Shape>("shape");
    variables_[step.node] = add_value({attrs.get<DType>("dtype"), shape},
                                      {.producer = result_.graph.size(), .from_start = true});
    task.outputs.push_back(variables_[step.node].value);
    slots_[step.outputs[0]].variable = step.node;
  }

  // A read shares the value, and an assignment its argument. An update writes in place unless a
  // read is still alive.
  void use_variable(Task& task, const Step& step, Known& current) {
    const Symbol op = placement_.graph.nodes[step.node].op;
    const bool assigns = op == "AssignVariableOp";
    task.inputs[0] = {current.value};
    if (assigns) std::swap(task.inputs[0], task.inputs[1]);
    task.reuse = assigns || op == "ReadVariableOp" ? TaskGraph::Reuse::first_input
                                                   : TaskGraph::Reuse::dead_first_input;
    if (op == "ReadVariableOp") return;
    current = add_value(slots_[step.inputs[1]].type, {.producer = result_.graph.size()});
    task.outputs.push_back(current.value);
  }

  std::vector<Known> known(std::span<const SlotId> ids) const {
    std::vector<Known> all;
    for (const SlotId id : ids) all.push_back(slots_[id]);
    return all;
  }

  std::vector<Known> carry_all(std::vector<Known> values, const std::vector<SlotId>& targets) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = carry({values[i]}, targets[i]);
    return values;
  }

  std::vector<Known> add_body(const Block& block, const std::vector<Known>& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) slots_[block.arguments[i]] = arguments[i];
    add_steps(block);
    return known(block.results);
  }

  std::vector<Known> add_branches(const Step& step) {
    decide_on(slots_[step.inputs[0]]);
    std::vector<std::vector<Known>> choices(step.outputs.size());
    for (size_t branch = 0; branch < step.blocks.size(); ++branch) {
      if (assumptions_.branch && branch != std::min(*assumptions_.branch, step.blocks.size() - 1))
        continue;
      const std::vector<Known> results =
          add_body(step.blocks[branch], known(std::span(step.inputs).subspan(1)));
      for (size_t i = 0; i < results.size(); ++i) choices[i].push_back(results[i]);
    }
    std::vector<Known> outputs;
    outputs.reserve(choices.size());
    for (size_t i = 0; i < choices.size(); ++i)
      outputs.push_back(carry(choices[i], step.outputs[i]));
    return outputs;
  }

  std::vector<Known> add_loop(const Step& step) {
    std::vector<Known> state = known(step.inputs);
    for (int trip = 0;; ++trip) {
      state = carry_all(std::move(state), step.outputs);
      decide_on(add_body(step.blocks[0], state)[0]);
      if (trip >= assumptions_.loop_trips || (trip > 0 && result_.graph.size() > kUnrollLimit))
        return state;
      state = add_body(step.blocks[1], state);
    }
  }

  std::vector<Known> add_call(const Step& step) {
    const Block& body = step.blocks[0];
    return carry_all(add_body(body, carry_all(known(step.inputs), body.arguments)), step.outputs);
  }

  void add_steps(const Block& block) {
    for (const Step& step : block.steps) {
      if (step.kind == Step::Kind::kernel) {
        add_kernel(step);
        continue;
      }
      const std::vector<Known> outputs = step.kind == Step::Kind::copy     ? known(step.inputs)
                                         : step.kind == Step::Kind::branch ? add_branches(step)
                                         : step.kind == Step::Kind::loop   ? add_loop(step)
                                                                           : add_call(step);
      for (size_t i = 0; i < outputs.size(); ++i) slots_[step.outputs[i]] = outputs[i];
    }
  }

  void add_fetches() {
    Task task;
    for (const SlotId result : plan_.main.results) {
      if (plan_.fetch_to_host) {
        task.inputs.push_back({slots_[result].value});
      } else {
        result_.graph.kept.push_back(slots_[result].value);
      }
    }
    add_task(std::move(task), kNoNode);
  }

  // Group 0 is for the tasks of no node, and stays on the host.
  void number_groups() {
    TaskGraph& graph = result_.graph;
    std::vector<int> numbers(parents_.size(), -1);
    graph.groups = {1};
    result_.placed.processors = {0};
    for (int id = 0; id < graph.size(); ++id) {
      result_.placed.order.push_back(id);
      const NodeId node = result_.task_nodes[id];
      if (node == kNoNode) continue;
      int& number = numbers[root(node)];
      if (number < 0) {
        number = static_cast<int>(graph.groups.size());
        graph.groups.push_back(devices_where([](DeviceId) { return true; }));
        result_.placed.processors.push_back(placement_.nodes[node].device);
      }
      graph.tasks[id].group = number;
    }
    for (NodeId node = 0; node < std::ssize(parents_); ++node)
      result_.node_groups.push_back(numbers[root(node)]);
  }

  const Placement& placement_;
  const Plan& plan_;
  const Profile& profile_;
  const Assumptions& assumptions_;
  StepTasks result_;
  std::vector<Known> slots_;
  std::map<NodeId, Known> variables_;  // The latest value of each.
  std::vector<NodeId> parents_;        // A union-find over the placer's groups.
  std::vector<bool> counted_;          // Whose resident bytes a task has already.
};

}  // namespace

StepTasks step_tasks(const Placement& placement, const Plan& plan, const Profile& profile,
                     const Assumptions& assumptions) {
  return TaskBuilder(placement, plan, profile, assumptions).build();
}

}  // namespace placelab
