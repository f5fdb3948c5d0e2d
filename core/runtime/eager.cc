#include "core/runtime/eager.h"

#include <cstdio>
#include <map>

#include "core/base/text.h"
#include "core/graph/make_node.h"
#include "core/placement/eager_choice.h"
#include "core/runtime/kernel.h"
#include "core/runtime/recorder.h"

namespace placelab {

// One op that has run. Its reason is put into words only if someone asks.
struct EagerTensor::Origin {
  Devices devices;
  Node node;
  EagerChoice choice;
  const KernelDef* kernel = nullptr;
  bool works_on_host = false;
  Resources resources;                     // What the op made, such as a variable.
  std::shared_ptr<const Origin> variable;  // The one that the op used.

  NodePlacement describe() const {
    const Target& target = devices.target();
    return {node.name,
            node.op.str(),
            node.device.str(),
            target.full_name(choice.device).str(),
            std::string(to_string(choice.reason)),
            reason_text(choice.reason, node, variable ? &variable->node : nullptr, target,
                        choice.device),
            works_on_host};
  }
};

struct EagerTensor::State {
  std::shared_ptr<const Origin> origin;
  int port = 0;
  Tensor value;
  std::map<DeviceId, Tensor> mirrors;  // Copies are kept, as in TensorFlow.
  std::mutex mirrors_mutex;

  std::string name() const { return fmt::format("{}:{}", origin->node.name, port); }
  DeviceId memory() const { return origin->devices.memory_id(value.memory()); }
  DeviceId backing_device() const { return origin->works_on_host ? 0 : origin->choice.device; }
};

EagerTensor::State& EagerTensor::state() const {
  if (!state_) reject("this EagerTensor is empty: no op made it");
  return *state_;
}

TensorType EagerTensor::type() const { return state().value.type(); }
NodePlacement EagerTensor::placement() const { return state().origin->describe(); }

Tensor EagerTensor::tensor() const {
  if (type().dtype == DType::resource) reject("a variable's handle has no data. Use read().");
  return state().value;
}

std::string EagerTensor::backing_device() const {
  return state().origin->devices.target().full_name(state().backing_device()).str();
}

struct Eager::Context {
  Devices devices;
  EagerOptions options;
  DeviceName scope;
  Symbol scope_name;
  Resources random_streams;
  std::map<std::string, std::int64_t, std::less<>> uses;  // The next suffix of each name.
  Recorder* recorder = nullptr;

  void log(const std::string& line) const {
    if (options.log) return options.log(line);
    fmt::print(stderr, "{}\n", line);
  }

  // Made-up names are not stored, since a long loop would fill the memory with them.
  bool was_made_up(std::string_view name) const {
    const size_t bar = name.rfind('_');
    if (bar == std::string_view::npos) return false;
    const auto stem = uses.find(name.substr(0, bar));
    const std::int64_t suffix = to_number(name.substr(bar + 1)).value_or(0);
    return stem != uses.end() && suffix > 0 && suffix < stem->second;
  }

  std::string unique_name(std::string_view wanted) {
    const auto [entry, added] = uses.try_emplace(std::string(wanted), 1);
    if (added && !was_made_up(wanted)) return entry->first;
    while (true) {
      std::string name = fmt::format("{}_{}", wanted, entry->second++);
      if (!uses.contains(name)) return name;
    }
  }
};

Eager::Eager(Devices devices, EagerOptions options)
    : context_(new Context{std::move(devices), std::move(options)}) {}

Eager::~Eager() = default;

Scope Eager::device(std::optional<std::string_view> name) {
  DeviceName& scope = context_->scope;
  const DeviceName base = scope.empty() ? context_->devices[0].name() : scope;
  const DeviceName inner = name ? base.overlaid(DeviceName::parse_scope(*name)) : DeviceName();
  return Scope([this, outer = std::exchange(scope, inner),
                outer_name = std::exchange(context_->scope_name, Symbol(to_string(inner)))] {
    context_->scope = outer;
    context_->scope_name = outer_name;
  });
}

EagerTensor Eager::constant(const Tensor& value, Name name) {
  if (!value.has_value()) reject("a constant needs a tensor with a value");
  return one("Const", {}, {{"dtype", value.dtype()}, {"value", value}}, name);
}

EagerVariable Eager::variable(const EagerTensor& initial, Name name) {
  EagerVariable variable = new_variable(initial.type(), name);
  assign(variable, initial);
  return variable;
}

Tensor Eager::fetch(const EagerTensor& tensor) {
  static_cast<void>(tensor.tensor());  // Refuses a handle.
  return in_memory(own(tensor), kHostMemory, "");
}

Trace Eager::trace(const std::function<void()>& body) {
  Recorder recorder;
  const Scope stop(
      [&, outer = std::exchange(context_->recorder, &recorder)] { context_->recorder = outer; });
  body();
  return recorder.finish();
}

EagerTensor::State& Eager::own(const EagerTensor& tensor) const {
  EagerTensor::State& state = tensor.state();
  if (&state.origin->devices.target() != &context_->devices.target()) {
    reject("'{}' was made on other devices. Pass its tensor(), or that of a read(), to constant().",
           state.name());
  }
  return state;
}

Tensor Eager::in_memory(EagerTensor::State& tensor, int memory, const std::string& consumer) {
  if (tensor.memory() == memory) return tensor.value;
  const std::scoped_lock lock(tensor.mirrors_mutex);
  Tensor& mirror = tensor.mirrors[memory];
  if (mirror.has_value()) return mirror;
  const auto copy = [&] { mirror = tensor.value.to(context_->devices.memory(memory)); };
  if (context_->recorder == nullptr) {
    copy();
  } else {
    const Target& target = context_->devices.target();
    context_->recorder->transfer({tensor.name(), target.full_name(tensor.backing_device()).str(),
                                  target.full_name(memory).str(), tensor.value.bytes()},
                                 consumer, copy);
  }
  return mirror;
}

void Eager::check_copy(const EagerTensor::State& tensor, int device, OpType op, int port) const {
  const CopyPolicy policy = context_->options.copy_policy;
  if (policy == CopyPolicy::silent || tensor.backing_device() == device) return;
  if (op.is(Trait::identity) || tensor.value.dtype() == DType::resource) return;
  if (policy == CopyPolicy::silent_for_int32 && tensor.value.dtype() == DType::int32) return;
  const Target& target = context_->devices.target();
  const std::string mismatch =
      fmt::format("input #{} of {} was expected to be on {}, but '{}' is on {}", port, op,
                  target.brief(device), tensor.name(), target.brief(tensor.backing_device()));
  if (policy == CopyPolicy::warn) return context_->log(mismatch + ". It is copied.");
  reject("tensors on conflicting devices: {}. Copy it with identity(), or change the copy policy.",
         mismatch);
}

std::shared_ptr<EagerTensor::Origin> Eager::choose(std::string_view op, const Values& inputs,
                                                   Attrs attrs, Name name,
                                                   const std::vector<TensorType>& declared) {
  Context& context = *context_;
  const Target& target = context.devices.target();
  const Catalog& catalog = target.catalog();
  Operands operands;
  std::vector<EagerInput> sources;
  for (const EagerTensor& input : inputs) {
    const EagerTensor::State& state = own(input);
    if (!state.value.has_value())
      reject("'{}' has no output to give to {}", state.origin->node.name, op);
    operands.add(state.value.type());
    sources.push_back({state.value.type(), state.origin->choice.device});
  }
  Node made =
      make_node(context.unique_name(name.empty() ? op : name), op, operands, std::move(attrs));
  made.device = context.scope_name;
  if (!declared.empty()) made.outputs = declared;
  const EagerChoice choice =
      choose_eager_device(made, context.scope, sources, target, context.options.soft_placement,
                          context.options.pin_small_ops);
  std::shared_ptr<Origin> origin(new Origin{context.devices, std::move(made), choice});
  const Node& node = origin->node;
  origin->kernel = catalog.find(node, target.devices()[choice.device].type);
  origin->works_on_host =
      !target.is_cpu(choice.device) && catalog.works_on_host(node, origin->kernel);
  if (choice.cause >= 0) origin->variable = own(inputs[choice.cause]).origin;
  return origin;
}

Eager::Values Eager::emit(std::string_view op, const Values& inputs, Attrs attrs, Name name,
                          const std::vector<TensorType>& declared) {
  Context& context = *context_;
  const Target& target = context.devices.target();
  const Catalog& catalog = target.catalog();
  const std::shared_ptr<Origin> origin = choose(op, inputs, std::move(attrs), name, declared);
  Node& node = origin->node;
  const EagerChoice& choice = origin->choice;
  const KernelDef* def = origin->kernel;
  const bool on_cpu = target.is_cpu(choice.device);
  if (context.options.log_placement) {
    context.log(fmt::format("Executing op {} in device {}", op, target.full_name(choice.device)));
  }

  std::vector<Tensor> slots;
  Step step;
  for (int port = 0; port < std::ssize(inputs); ++port) {
    EagerTensor::State& input = own(inputs[port]);
    const bool host_port = !on_cpu && catalog.input_on_host(node, def, port, input.value.dtype());
    check_copy(input, host_port ? 0 : choice.device, node.op, port);
    step.inputs.push_back(port);
    slots.push_back(in_memory(input, on_cpu || host_port ? kHostMemory : choice.device, node.name));
  }
  while (step.outputs.size() < node.outputs.size()) {
    step.outputs.push_back(static_cast<SlotId>(slots.size()));
    slots.emplace_back();
  }

  // Ops with one seed draw from one stream, so that calling again gives new values.
  const auto* seed = node.attrs.find<std::int64_t>("seed");
  const Kernel kernel = context.devices.kernels().make(
      *def, node,
      seed != nullptr ? NodeState{context.random_streams, std::to_string(*seed)}
                      : NodeState{origin->resources});
  Device& worker = context.devices[origin->works_on_host ? 0 : choice.device];
  const auto work = [&] {
    run_kernel(kernel, Call(slots.data(), step, worker), node, target, choice.device);
  };
  if (context.recorder == nullptr) {
    work();
  } else {
    Trace::Op event{origin->describe()};
    for (const EagerTensor& input : inputs) event.inputs.push_back(own(input).name());
    context.recorder->op(std::move(event), worker, work);
  }
  if (node.op.is(Trait::constant))
    node.attrs.set(Symbol("value"), Tensor());  // The result has the data now.

  Values results(std::max<size_t>(step.outputs.size(), 1));
  for (int port = 0; port < std::ssize(results); ++port) {
    results[port].state_.reset(new EagerTensor::State{
        origin, port, step.outputs.empty() ? Tensor() : std::move(slots[step.outputs[port]])});
  }
  return results;
}

}  // namespace placelab
