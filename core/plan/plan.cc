#include "core/plan/plan.h"

#include <map>

#include "core/base/large_vector.h"
#include "core/graph/needed.h"

namespace placelab {
namespace {

constexpr SlotId kNoSlot = -1;

// Lets the executor free a tensor, or write over it, as soon as its last reader runs. `live` is
// by slot, and a slot belongs to one block.
void mark_dead(Block& block, std::vector<bool>& live) {
  for (const SlotId slot : block.results) live[slot] = true;
  for (auto step = block.steps.rbegin(); step != block.steps.rend(); ++step) {
    for (Block& inner : step->blocks) mark_dead(inner, live);
    for (const auto* slots : {&step->outputs, &step->inputs}) {
      for (const SlotId slot : *slots) {
        if (!live[slot]) step->dead.push_back(slot);
        live[slot] = true;
      }
    }
  }
  for (const SlotId slot : block.arguments) {
    if (!live[slot]) block.unused.push_back(slot);
  }
}

// Plans one site. Recursion follows the nesting of bodies, which is limited.
class BlockPlanner {
 public:
  BlockPlanner(Plan& plan, const Placement& placement, SiteId site)
      : plan_(plan),
        placement_(placement),
        site_(placement.graph.sites[site]),
        graph_(*site_.body) {
    int count = 0;
    for (NodeId id = 0; id < std::ssize(site_.nodes); ++id) {
      first_values_.push_back(count);
      count += static_cast<int>(graph_[id].outputs.size());
    }
    values_.resize(count, kNoSlot);
  }

  Block main(const PlanRequest& request) {
    for (const auto& [tensor, memory] : request.feeds) {
      // Inference may have sharpened the flat node's shape.
      add_argument(
          tensor, {flat(tensor), placement_.graph.type(flat(tensor)), memory, std::max(memory, 0)});
    }
    add_steps(request.fetches);
    for (const Endpoint fetch : request.fetches) {
      if (fetch.port == Endpoint::kControl) continue;
      const SlotId slot = value(fetch);
      block_.results.push_back(request.fetch_to_host ? moved(slot, kHostMemory, 0, kNoNode) : slot);
    }
    return std::move(block_);
  }

 private:
  // Plans a function. Its results go where `wanted` are, and past the end of that stay put.
  Block body(const std::vector<Slot>& arguments, const std::vector<Slot>& wanted, NodeId owner) {
    const Function& function = *site_.function;
    for (size_t i = 0; i < arguments.size(); ++i) {
      add_argument({function.arguments[i], 0}, arguments[i]);
    }
    std::vector<Endpoint> roots;
    for (const NodeId result : function.results) roots.push_back(graph_[result].inputs[0]);
    for (const NodeId effect : function.control_results)
      roots.push_back({effect, Endpoint::kControl});
    add_steps(roots);
    for (size_t i = 0; i < function.results.size(); ++i) {
      const SlotId slot = value(roots[i]);
      block_.results.push_back(i < wanted.size() ? moved(slot, wanted[i], owner) : slot);
    }
    return std::move(block_);
  }

  SlotId& value(Endpoint tensor) { return values_[first_values_[tensor.node] + tensor.port]; }
  Endpoint flat(Endpoint tensor) const { return {site_.nodes[tensor.node], tensor.port}; }
  DeviceId device_of(NodeId flat_node) const { return placement_.nodes[flat_node].device; }

  SlotId add_slot(Slot slot) {
    plan_.slots.push_back(std::move(slot));
    return static_cast<SlotId>(plan_.slots.size() - 1);
  }

  void add_argument(Endpoint tensor, Slot slot) {
    block_.arguments.push_back(value(tensor) = add_slot(std::move(slot)));
  }

  DeviceId owner_of(DeviceId memory, DeviceId device) const {
    return memory != kHostMemory || placement_.target.is_cpu(device) ? device : 0;
  }

  // A slot for `tensor`, in the memory of the flat port `anchor`.
  Slot anchored(Endpoint tensor, Endpoint anchor) const {
    const DeviceId device = device_of(anchor.node);
    const bool needed = placement_.graph.nodes[anchor.node].fate != Fate::pruned;
    const DeviceId memory = needed ? placement_.output_memory(anchor, device) : kNoMemory;
    return {tensor, placement_.graph.type(anchor), memory, owner_of(memory, device), anchor};
  }

  // The slot that has the same tensor in `memory`. One copy serves all who need it there.
  SlotId moved(SlotId source, DeviceId memory, DeviceId device, NodeId consumer) {
    const Slot from = plan_.slots[source];
    if (from.memory == memory || from.memory == kNoMemory || memory == kNoMemory) return source;
    const auto [copy, added] = copies_.try_emplace({source, memory});
    if (added) {
      copy->second = add_slot({from.tensor, from.type, memory, owner_of(memory, device)});
      block_.steps.push_back({Step::Kind::copy, consumer, {source}, {copy->second}});
    }
    return copy->second;
  }
  SlotId moved(SlotId source, const Slot& like, NodeId consumer) {
    return moved(source, like.memory, like.device, consumer);
  }

  void add_steps(const std::vector<Endpoint>& roots) {
    const auto is_given = [&](Endpoint tensor) {
      // Waiting for a placeholder or an argument is waiting for its value.
      if (graph_[tensor.node].op.is(Trait::placeholder, Trait::argument)) tensor.port = 0;
      return tensor.port >= 0 && value(tensor) != kNoSlot;
    };
    const std::vector<bool> needed = needed_by(graph_, roots, is_given, [&](NodeId id) {
      const FlatNode& placed = placement_.graph.nodes[site_.nodes[id]];
      return placed.fate == Fate::merged ? std::optional(placed.twin) : std::nullopt;
    });
    reserve_large(block_.steps, std::count(needed.begin(), needed.end(), true) * 3 / 2);
    for (NodeId id = 0; id < std::ssize(needed); ++id) {
      if (needed[id]) add_step(id);
    }
  }

  void add_step(NodeId id) {
    const Node& node = graph_[id];
    if (node.op.is(Trait::placeholder)) {
      reject("placeholder '{}' ({}) is needed and was not fed", node.name, node.outputs[0]);
    }
    Step step{.node = site_.nodes[id]};
    const FlatNode& placed = placement_.graph.nodes[step.node];
    for (int port = 0; placed.fate != Fate::runs && port < std::ssize(node.outputs); ++port) {
      step.outputs.push_back(value({id, port}) =
                                 placed.fate == Fate::merged
                                     ? value({placed.twin.node, placed.twin.port + port})
                                 : placed.fate == Fate::folded
                                     ? add_slot(anchored({step.node, port}, {step.node, port}))
                                     : add_slot({.memory = kNoMemory}));
    }
    if (placed.fate != Fate::runs) return block_.steps.push_back(std::move(step));
    // A TensorFlow 1 loop is planned for one trip, so its Merge has only the value that enters.
    for (const Endpoint input : node.inputs) {
      if (input.node < id) step.inputs.push_back(value(input));
    }
    const auto expansion = site_.expansions.find(id);
    const std::vector<Slot> outputs = expansion == site_.expansions.end() ? plan_kernel(step)
                                      : node.is_while() ? plan_loop(step, expansion->second)
                                      : node.is_if() || node.is_case()
                                          ? plan_branch(step, expansion->second)
                                          : plan_call(step, expansion->second);
    for (int port = 0; port < std::ssize(outputs); ++port) {
      step.outputs.push_back(add_slot(outputs[port]));
      if (value({id, port}) == kNoSlot) value({id, port}) = step.outputs.back();  // A feed wins.
    }
    block_.steps.push_back(std::move(step));
  }

  // Each plan_ function completes `step`, and returns its outputs.

  std::vector<Slot> plan_kernel(Step& step) {
    const DeviceId device = device_of(step.node);
    for (int port = 0; port < std::ssize(step.inputs); ++port) {
      const DType dtype = plan_.slots[step.inputs[port]].type.dtype;
      step.inputs[port] =
          moved(step.inputs[port], placement_.input_memory(step.node, port, dtype, device), device,
                step.node);
    }
    return own_outputs(step.node);
  }

  std::vector<Slot> plan_branch(Step& step, const Expansion& expansion) {
    step.kind = Step::Kind::branch;
    step.inputs[0] = moved(step.inputs[0], kHostMemory, 0, step.node);
    std::vector<Slot> outputs =
        expansion.merges.empty() ? own_outputs(step.node) : std::vector<Slot>();
    for (int port = 0; port < std::ssize(expansion.merges); ++port) {
      outputs.push_back(anchored({step.node, port}, {expansion.merges[port], 0}));
    }
    const std::vector<Slot> arguments = in_place(std::span(step.inputs).subspan(1));
    for (const SiteId site : expansion.bodies) add_block(step, site, arguments, outputs);
    return outputs;
  }

  // A loop variable lives with its Merge, or else with the loop.
  std::vector<Slot> plan_loop(Step& step, const Expansion& expansion) {
    step.kind = Step::Kind::loop;
    std::vector<Slot> state = in_place(step.inputs);
    for (int port = 0; port < std::ssize(state); ++port) {
      const Endpoint home = expansion.merges.empty() ? Endpoint{step.node, port}
                                                     : Endpoint{expansion.merges[port], 0};
      if (home.node == kNoNode) continue;
      state[port] = anchored({step.node, port}, home);
      step.inputs[port] = moved(step.inputs[port], state[port], step.node);
    }
    add_block(step, expansion.bodies[0], state, {Slot()});
    add_block(step, expansion.bodies[1], state, state);
    return state;
  }

  std::vector<Slot> plan_call(Step& step, const Expansion& expansion) {
    step.kind = Step::Kind::call;
    std::vector<Slot> arguments = in_place(step.inputs);
    if (const FlatNode& node = placement_.graph.nodes[step.node];
        node.spliced || (!node.is_call() && !node.direct_call)) {
      // It was inlined, so nothing moves at its edges.
      add_block(step, expansion.bodies[0], arguments, {});
      return in_place(step.blocks[0].results);
    }
    const Site& callee = placement_.graph.sites[expansion.bodies[0]];
    for (size_t i = 0; i < arguments.size(); ++i) {
      arguments[i] =
          anchored(arguments[i].tensor, {callee.nodes[callee.function->arguments[i]], 0});
      step.inputs[i] = moved(step.inputs[i], arguments[i], step.node);
    }
    std::vector<Slot> outputs = own_outputs(step.node);
    add_block(step, expansion.bodies[0], arguments, outputs);
    return outputs;
  }

  std::vector<Slot> own_outputs(NodeId node) const {
    std::vector<Slot> outputs;
    for (int port = 0; port < std::ssize(placement_.graph.nodes[node].outputs); ++port) {
      outputs.push_back(anchored({node, port}, {node, port}));
    }
    return outputs;
  }

  // Slots for the same tensors, wherever they are.
  std::vector<Slot> in_place(std::span<const SlotId> ids) const {
    std::vector<Slot> slots;
    for (const SlotId id : ids) {
      slots.push_back(plan_.slots[id]);
      slots.back().anchor = {};
    }
    return slots;
  }

  void add_block(Step& step, SiteId site, const std::vector<Slot>& arguments,
                 const std::vector<Slot>& wanted) {
    step.blocks.push_back(BlockPlanner(plan_, placement_, site).body(arguments, wanted, step.node));
  }

  Plan& plan_;
  const Placement& placement_;
  const Site& site_;
  const Graph& graph_;
  Block block_;
  std::vector<int> first_values_;  // By node: where its outputs start in values_.
  std::vector<SlotId> values_;
  std::map<std::pair<SlotId, DeviceId>, SlotId> copies_;
};

void collect_copies(const Plan& plan, const Placement& placement, const Block& block,
                    std::vector<Copy>& copies) {
  for (const Step& step : block.steps) {
    if (step.kind == Step::Kind::copy) copies.push_back(plan.describe_copy(step, placement));
    for (const Block& inner : step.blocks) collect_copies(plan, placement, inner, copies);
  }
}

}  // namespace

Copy Plan::describe_copy(const Step& step, const Placement& placement) const {
  const Slot& from = slots[step.inputs[0]];
  return {placement.graph.tensor_name(from.tensor), placement.target.full_name(from.device).str(),
          placement.target.full_name(slots[step.outputs[0]].device).str(), from.type.bytes()};
}

std::vector<Copy> Plan::copies(const Placement& placement) const {
  std::vector<Copy> all;
  collect_copies(*this, placement, main, all);
  return all;
}

Plan make_plan(const Placement& placement, const PlanRequest& request) {
  Plan plan{.request = request};
  reserve_large(plan.slots, placement.nodes.size() * 3 / 2);  // With room for copies.
  plan.main = BlockPlanner(plan, placement, 0).main(request);
  std::vector<bool> live(plan.slots.size());
  mark_dead(plan.main, live);
  return plan;
}

}  // namespace placelab
