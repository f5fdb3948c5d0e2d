// The part of GraphBuilder that turns lambdas into functions.
#include "core/graph/builder.h"
#include "core/graph/make_node.h"
#include "core/ops/shape_math.h"

namespace placelab {
namespace {

std::vector<TensorType> types_of(const Outputs& values) {
  std::vector<TensorType> types;
  for (const Output& value : values) types.push_back(value.type());
  return types;
}

std::vector<DType> dtypes_of(const std::vector<TensorType>& types) {
  std::vector<DType> dtypes;
  dtypes.reserve(types.size());
  for (const TensorType& type : types) dtypes.push_back(type.dtype);
  return dtypes;
}

void require_scalar(const Output& value, DType dtype, std::string_view what) {
  const TensorType type = value.type();
  if (type.dtype != dtype || std::any_of(type.shape.begin(), type.shape.end(), [](auto dim) {
        return dim != 1 && dim != Shape::kUnknown;
      })) {
    reject("{} must be one {}, but '{}' is {}", what, dtype, value.name(), type);
  }
}

// A variable is known by its handle's node, so one that a body chose could not be placed.
void refuse_resources(const Outputs& values) {
  for (const Output& value : values) {
    if (value.type().dtype == DType::resource) {
      reject("variable '{}' cannot be a body's result. Return a read of it.", value.name());
    }
  }
}

}  // namespace

void GraphBuilder::add_argument(Frame& frame, const TensorType& type, std::string_view name) {
  frame.function->arguments.push_back(frame.graph->add(
      make_node(unique_name(frame, name), "_Arg", {}, {{"T", type.dtype}, {"shape", type.shape}})));
}

void GraphBuilder::add_captures(Frame& frame, const Graph& outer) {
  const std::vector<Endpoint>& captures = *frame.captures;
  for (size_t i = frame.function->arguments.size() - frame.parameters; i < captures.size(); ++i) {
    add_argument(frame, outer.type(captures[i]), outer[captures[i].node].name);
  }
}

void GraphBuilder::trace(Bodies& bodies, const Body& body, const Outputs& parameters) {
  if (std::ssize(frames_) > kMaxNesting)
    reject("bodies may be nested at most {} deep", kMaxNesting);
  const auto function = std::make_shared<Function>();
  frames_.push_back({{function, &function->body}, function, &bodies.captures, parameters.size()});
  const Scope leave([&] { frames_.pop_back(); });
  Outputs arguments;
  for (const Output& parameter : parameters) {
    add_argument(frames_.back(), parameter.type(), "arg");
    arguments.emplace_back(frames_.back().graph, Endpoint{function->arguments.back(), 0});
  }
  Outputs results;
  for (const Output& result : body(arguments)) {
    // An op without outputs may be returned for its effect; it is a control result already.
    if (result.type().dtype == DType::invalid) continue;
    results.emplace_back(frames_.back().graph, capture(result, frames_.size() - 1));
  }
  refuse_resources(results);
  bodies.results.push_back(std::move(results));
  bodies.frames.push_back(std::move(frames_.back()));
}

FunctionRef GraphBuilder::finish(Bodies& bodies, size_t index, std::string_view role,
                                 bool return_captures) {
  Frame& frame = bodies.frames[index];
  Function& function = *frame.function;
  add_captures(frame, *frames_.back().graph);
  std::vector<Endpoint> results;
  for (const Output& result : bodies.results[index]) results.push_back(result.endpoint());
  for (size_t i = frame.parameters; return_captures && i < function.arguments.size(); ++i) {
    results.push_back({function.arguments[i], 0});
  }
  for (const Endpoint result : results) {
    Operands operands;
    operands.add(function.body.type(result));
    Node node = make_node(unique_name(frame, "result"), "_Retval", operands, {});
    node.inputs = {result};
    function.results.push_back(function.body.add(std::move(node)));
  }
  function.name = fmt::format("{}_{}", role, functions_++);
  return frame.function;
}

Outputs GraphBuilder::with_captures(Outputs inputs, const Bodies& bodies) const {
  for (const Endpoint outer : bodies.captures) inputs.emplace_back(frames_.back().graph, outer);
  return inputs;
}

Outputs GraphBuilder::branch_node(OpType op, const Output& selector,
                                  const std::vector<Branch>& branches, Name name) {
  Bodies bodies;
  for (const Branch& branch : branches) trace(bodies, [&](const Outputs&) { return branch(); }, {});
  std::vector<TensorType> types = types_of(bodies.results.front());
  std::vector<FunctionRef> functions;
  for (size_t i = 0; i < branches.size(); ++i) {
    const std::vector<TensorType> these = types_of(bodies.results[i]);
    if (dtypes_of(these) != dtypes_of(types)) {
      reject("the branches of '{}' must return the same types, not ({}) and ({})", name,
             join(types), join(these));
    }
    for (size_t k = 0; k < types.size(); ++k) {
      types[k].shape = common_shape(types[k].shape, these[k].shape);
    }
    functions.push_back(finish(bodies, i, "branch", false));
  }
  Attrs attrs = op.is(Trait::two_way_branch)
                    ? Attrs{{"then_branch", functions[0]}, {"else_branch", functions[1]}}
                    : Attrs{{"branches", functions}};
  attrs.set(Symbol("Tout"), dtypes_of(types));
  attrs.set(Symbol("_lower_using_switch_merge"), true);
  return emit(op.view(), with_captures({selector}, bodies), std::move(attrs), name, types);
}

Outputs GraphBuilder::cond(const Output& predicate, const Branch& if_true, const Branch& if_false,
                           Name name) {
  require_scalar(predicate, DType::boolean, "a predicate");
  return branch_node(OpType("If"), predicate, {if_true, if_false}, name.empty() ? "cond" : name);
}

Outputs GraphBuilder::switch_case(const Output& index, const std::vector<Branch>& branches,
                                  Name name) {
  require_scalar(index, DType::int32, "a branch index");
  if (branches.empty()) reject("switch_case needs at least one branch");
  return branch_node(OpType("Case"), index, branches, name.empty() ? "switch_case" : name);
}

Outputs GraphBuilder::while_loop(const std::function<Output(const Outputs&)>& condition,
                                 const Body& body, const Outputs& initial, Name name) {
  if (initial.empty()) reject("a loop needs at least one loop variable");
  Bodies bodies;
  const auto checked_condition = [&](const Outputs& values) {
    const Output go_on = condition(values);
    require_scalar(go_on, DType::boolean, "a loop's condition");
    return Outputs{go_on};
  };
  trace(bodies, checked_condition, initial);
  trace(bodies, body, initial);
  const std::vector<TensorType> before = types_of(initial);
  const std::vector<TensorType> after = types_of(bodies.results[1]);
  if (!std::equal(before.begin(), before.end(), after.begin(), after.end(), [](auto& a, auto& b) {
        return a.dtype == b.dtype && a.shape.compatible_with(b.shape);
      })) {
    reject("a loop that starts with ({}) cannot go on with ({})", join(before), join(after));
  }
  const Attrs attrs = {{"cond", finish(bodies, 0, "while_cond", false)},
                       {"body", finish(bodies, 1, "while_body", true)},
                       {"_lower_using_switch_merge", true}};
  const Outputs inputs = with_captures(initial, bodies);
  Outputs outputs = emit("While", inputs, attrs, name.empty() ? "while" : name, types_of(inputs));
  outputs.resize(initial.size());
  return outputs;
}

Outputs GraphBuilder::call(const Body& body, const Outputs& arguments, Name name) {
  Bodies bodies;
  trace(bodies, body, arguments);
  const std::vector<TensorType> types = types_of(bodies.results[0]);
  const Attrs attrs = {{"f", finish(bodies, 0, "function", false)}, {"Tout", dtypes_of(types)}};
  return emit("StatefulPartitionedCall", with_captures(arguments, bodies), attrs, name, types);
}

}  // namespace placelab
