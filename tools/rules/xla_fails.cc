// Whether XLA compiles a step's clusters, and every reason why not.
#include <map>

#include "core/graph/site_view.h"
#include "core/placement/problems.h"
#include "tools/rules/rule.h"
#include "tools/rules/xla_constants.h"

namespace placelab::rules {
namespace {

constexpr std::string_view kKeepOut =
    "Move it out of the compiled function, or compile with jit_compile=False.";

class XlaCheck {
 public:
  // With `lead`, the step is not compiled as it stands, so what is found is only a warning.
  XlaCheck(const PlacedModel& model, Findings& found, DeviceId device, std::string lead = {})
      : model_(model),
        found_(found),
        placement_(model.placement),
        flat_(placement_.graph),
        catalog_(catalog_of(placement_.target)),
        device_(device),
        // TensorFlow has a TPU's own list only beside a TPU. The GPU's is the nearest.
        type_(placement_.target.is_cpu(device) ? "CPU" : "GPU"),
        lead_(std::move(lead)) {}

  void check_body(SiteId site) {
    visit_cluster(flat_, site,
                  [&](Source source, const std::vector<LateValue>& inputs, bool certain) {
                    certain_ = certain;
                    check_node(source, inputs);
                  });
    certain_ = true;
  }

  // What goes into a cluster, and what comes out.
  void check_edges(NodeId call) {
    const FlatNode& node = flat_.nodes[call];
    Nodes elsewhere;
    for (const Endpoint input : node.inputs) {
      if (const DType dtype = flat_.type(input).dtype; dtype != DType::resource) {
        check_edge(call, dtype, "take an argument");
      } else if (const NodeId maker = maker_of(flat_, input.node);
                 flat_.nodes[maker].op.is(Trait::variable_handle) &&
                 placement_.nodes[maker].device != device_) {
        elsewhere.push_back(maker);
      }
    }
    const auto cause = [&](NodeId id) {
      return std::pair(placement_.nodes[id].device, way_to_reach(id));
    };
    for (const Nodes& variables : grouped(elsewhere, cause)) add_unreachable(call, variables);
    for (const TensorType& type : node.outputs) check_edge(call, type.dtype, "return a result");
  }

 private:
  void check_edge(NodeId call, DType dtype, std::string_view what) {
    if (dtype == DType::variant) {
      add("xla_tensor_list", call,
          "a TensorList, or another variant, cannot enter or leave a compiled function",
          "If a GradientTape is around the call, move it inside the compiled function. Return a "
          "TensorArray as its stack().");
    } else if (catalog_.xla.find({.op = OpType("_Arg"), .attrs = {{"T", dtype}}}, type_) ==
               nullptr) {
      add("xla_argument_type", call,
          fmt::format("a compiled function cannot {} of type {}", what, dtype),
          "Turn it into numbers first, as in the tf.data pipeline, or compile with "
          "jit_compile=False.");
    }
  }

  std::string way_to_reach(NodeId variable) const {
    const FlatNode& node = flat_.nodes[variable];
    const Target& target = placement_.target;
    if (catalog_.find(node, target.devices()[device_].type) != nullptr)
      return fmt::format("Make the variable on {}, or compile with jit_compile=False.",
                         target.brief(device_));
    return fmt::format(
        "A variable of {} has no kernel there. Give it another type, such as int64 or float32.",
        node.attrs.get_or("dtype", DType::invalid));
  }

  void add_unreachable(NodeId call, const Nodes& variables) {
    const Target& target = placement_.target;
    const size_t more = variables.size() - 1;
    add("xla_variable_elsewhere", call,
        fmt::format("the variable '{}' {} on {}, where a function compiled for {} cannot reach {}",
                    flat_.nodes[variables[0]].name,
                    more == 0 ? "is" : fmt::format("and {} more are", more),
                    target.brief(placement_.nodes[variables[0]].device), target.brief(device_),
                    more == 0 ? "it" : "them"),
        way_to_reach(variables[0]));
  }

  void check_node(Source source, const std::vector<LateValue>& inputs) {
    const SiteView body(flat_, source.site);
    const Node& node = body.graph[source.node];
    const NodeId id = flat_.flat(source);
    if (const Expansion* bodies = body.expansion(source.node))
      return check_shapes(node, id, *bodies);
    // At the top level, these stand for the arguments.
    if (source.site == 0 && (node.inputs.empty() || node.op.is(Trait::reads_iterator)) &&
        !node.op.is(Trait::constant))
      return;
    const KernelDef* kernel = catalog_.xla.find(node, type_);
    const Signature* signature = catalog_.signature(node.op);
    if (kernel == nullptr) {
      certain_ = certain_ && signature != nullptr;  // A custom op may bring its own.
      if (node.op.is(Trait::host_callback))
        return add("xla_no_kernel", id,
                   fmt::format("XLA has no kernel for {}, which calls Python", node.op),
                   "Write it with TensorFlow's or Keras's ops, or compile with jit_compile=False.",
                   "the Python call in ");
      const bool for_any_type = catalog_.xla.kernels(node.op).empty();
      return add("xla_no_kernel", id,
                 fmt::format("XLA has no kernel for {}", typed_op(node, catalog_.xla)),
                 for_any_type ? std::string(kKeepOut)
                              : "Cast its inputs to a type that XLA takes there, or compile with "
                                "jit_compile=False.");
    }
    for (int port = 0; port < std::ssize(inputs); ++port) {
      const Arg* arg = inputs[port] ? arg_at(signature->inputs, node.attrs, port) : nullptr;
      if (arg == nullptr || !has(kernel->host_args, arg->name)) continue;
      if (node.op.is(Trait::dynamic_in_xla) && arg->name != "strides" && arg->name != "shape")
        continue;
      const FlatNode& cause = flat_.nodes[inputs[port].cause];
      add("xla_not_constant", id,
          fmt::format(
              "the input '{}' of {} must be known when XLA compiles, and it comes from {} '{}'",
              arg->name, node.op,
              flat_.written(cause.source).is_while() ? "a variable of the loop"
                                                     : "the random numbers of",
              cause.name),
          "Use a fixed upper limit and a mask, or pass the value in as an argument.");
    }
    if (node.op.is_named("EmptyTensorList") && node.inputs.size() == 2) {
      const Tensor* limit =
          body.graph[body.behind_identities(node.inputs[1]).node].attrs.find<Tensor>("value");
      if (limit != nullptr && limit->has_value() && limit->size() == 1 &&
          limit->to_doubles()[0] < 0)
        add("xla_tensor_list", id, "a TensorList needs a fixed size",
            "Give the loop maximum_iterations, or the TensorArray a size.");
    }
  }

  void check_shapes(const Node& node, NodeId id, const Expansion& bodies) {
    const auto shape_of = [&](SiteId site, bool result, size_t index) {
      const SiteView body(flat_, site);
      const Endpoint tensor =
          result ? body.result(index) : Endpoint{body.site.function->arguments[index], 0};
      const std::vector<TensorType>& types = body.placed(tensor.node).outputs;
      return tensor.port < std::ssize(types) ? types[tensor.port].shape : Shape::unknown();
    };
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.is_if() || node.is_case()) {
        const Shape first = shape_of(bodies.bodies.front(), true, i);
        const Shape last = shape_of(bodies.bodies.back(), true, i);
        if (first.has_rank() && last.has_rank() && first.rank() != last.rank())
          add("xla_shape_varies", id,
              fmt::format("its branches give {} and {}, which differ in rank", first, last),
              "Give them one shape.");
      } else if (node.is_while() && grows(SiteView(flat_, bodies.bodies[1]), i)) {
        add("xla_shape_varies", id, "a variable of the loop grows in each iteration",
            "Give it its final shape from the start, or use a TensorArray of a fixed size.");
      }
    }
  }

  static bool grows(const SiteView<const FlatGraph>& body, size_t index) {
    const Node& last = body.graph[body.behind_identities(body.result(index)).node];
    return last.op.is_named("ConcatV2") &&
           std::any_of(last.inputs.begin(), last.inputs.end(), [&](Endpoint input) {
             return body.behind_identities(input).node == body.site.function->arguments[index];
           });
  }

  // One finding serves all nodes with the same cause.
  void add(const char* code, NodeId id, const std::string& why, std::string fix,
           std::string_view what = "") {
    const auto [position, added] = positions_.try_emplace({why, certain_}, found_.size());
    if (added) {
      const bool fails = certain_ && lead_.empty();
      const char* own_lead = certain_ ? "XLA cannot compile" : "XLA may fail to compile";
      found_.push_back(
          {.code = code,
           .severity = fails ? Severity::error : Severity::warning,
           .title = fmt::format("{} '{}': {}.", lead_.empty() ? own_lead : lead_,
                                flat_.nodes[id].name, why),
           .fix = std::move(fix),
           .gist = fmt::format("XLA {} compile {}{}", certain_ ? "cannot" : "may fail to", what,
                               model_.layers().subject({id}))});
    }
    std::vector<NodeId>& nodes = found_[position->second].nodes;
    if (nodes.empty() || nodes.back() != id) nodes.push_back(id);
  }

  const PlacedModel& model_;
  Findings& found_;
  const Placement& placement_;
  const FlatGraph& flat_;
  const TensorFlowCatalog& catalog_;
  DeviceId device_;
  Symbol type_;
  std::string lead_;
  bool certain_ = true;
  std::map<std::pair<std::string, bool>, size_t> positions_;
};

std::vector<NodeId> clusters_of(const PlacedModel& model) {
  const FlatGraph& flat = model.placement.graph;
  std::vector<NodeId> clusters;
  for (const NodeId id : model.step_nodes) {
    const FlatNode& node = flat.nodes[id];
    if (!node.compiled || !node.is_call() || !model.runs(id)) continue;
    if (node.within == kNoNode ||
        !flat.nodes[flat.flat(flat.sites[node.source.site].owner)].compiled)
      clusters.push_back(id);
  }
  return clusters;
}

Findings check_xla_fails(const Subject& subject) {
  const PlacedModel& model = subject.model;
  const Placement& placement = subject.placement;
  if (!model.placed()) return {};
  const std::vector<NodeId> clusters = clusters_of(model);
  const std::vector<DeviceId> tpus = placement.target.matching({.type = Symbol("TPU")});
  const bool asked = model.options.xla.value_or(false);
  if (clusters.empty() && tpus.empty() && !asked) return {};
  Findings found;
  const auto warn = [&](std::string title) {
    found.push_back({"xla_unknown", Severity::warning, std::move(title)});
    return found;
  };
  if (!catalog_of(placement.target).knows_xla)
    return warn(
        "Whether XLA compiles the step is not known, since the catalog lacks XLA's kernels. Export "
        "it again.");
  bool on_tpu = false;
  for (const NodeId id : clusters) {
    const Source source = model.node(id).source;
    XlaCheck check(model, found, placement.nodes[id].device);
    check.check_edges(id);
    check.check_body(placement.graph.sites[source.site].expansions.at(source.node).bodies[0]);
    on_tpu = on_tpu || has(tpus, placement.nodes[id].device);
  }
  if (clusters.empty() && asked)
    XlaCheck(model, found, placement.target.matching({}).front()).check_body(0);
  if (tpus.empty()) return found;
  if (!on_tpu)
    XlaCheck(model, found, tpus[0], "A TPU runs only what XLA compiles, and that would fail at")
        .check_body(0);
  return warn(
      "The verdict for the TPU is by XLA's kernels for a GPU. TensorFlow lists a TPU's own only "
      "beside one, and they may differ.");
}

}  // namespace

Rule xla_fails() {
  return {.entries = {{"xla_no_kernel", R"(
[XLA](what-runs.md#xla) has no kernel for the op, or for its type. An op that is folded or pruned needs none.
)"},
                      {"xla_argument_type", R"(
An argument or a result of a compiled function is of a type that XLA lacks, such as a string.
)"},
                      {"xla_variable_elsewhere", R"(
A compiled function uses a variable that is on another device. An int32 variable is always on the CPU.
)"},
                      {"xla_not_constant", R"(
XLA must know a size or an axis, and it comes from random numbers, or from a loop's variable. One that comes from an argument is fine, but each new value compiles again.
)"},
                      {"xla_tensor_list", R"(
A TensorList has no fixed size, or would leave the compiled function, as under a `GradientTape` around the call.
)"},
                      {"xla_shape_varies", R"(
Under XLA, a loop's variable grows, or a `cond`'s branches differ in rank.
)"},
                      {"xla_unknown", R"(
Whether XLA compiles the step is not certain: the catalog lacks XLA's kernels, or the device is a TPU.
)"}},
          .stage = Stage::running,
          .check = check_xla_fails,
          .is_advice = false};
}

}  // namespace placelab::rules
