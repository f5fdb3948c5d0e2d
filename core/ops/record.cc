#include "core/ops/record.h"

#include <unordered_map>

#include "core/ops/shape_math.h"

namespace placelab {
namespace {

const Shape& shape_of(const Operands& in, size_t i) { return in.types[i].shape; }

bool known_from(const Operands& in, size_t first) {
  return std::all_of(in.values.begin() + static_cast<std::ptrdiff_t>(first), in.values.end(),
                     [](const Tensor& value) { return value.has_value(); });
}

void require_float(DType dtype) {
  if (dtype != DType::float16 && dtype != DType::float32 && dtype != DType::float64) {
    reject("it takes float16, float32 or float64, not {}", dtype);
  }
}

// The length of an unknown vector of dimensions still gives a rank.
Shape rank_from(const Shape& dims) {
  require_rank(dims, 1, "the shape");
  return Shape::unknown(dims[0]);
}

Shape same(const Operands& in, const Attrs& /*attrs*/) { return shape_of(in, 0); }
Shape scalar(const Operands& /*in*/, const Attrs& /*attrs*/) { return {}; }
Shape declared(const Operands& /*in*/, const Attrs& attrs) { return attrs.get<Shape>("shape"); }
Shape constant(const Operands& /*in*/, const Attrs& attrs) {
  return attrs.get<Tensor>("value").shape();
}
Shape broadcast(const Operands& in, const Attrs& /*attrs*/) {
  return broadcast_shape(shape_of(in, 0), shape_of(in, 1));
}
Shape matmul(const Operands& in, const Attrs& attrs) {
  return matmul_shape(shape_of(in, 0), shape_of(in, 1), attrs.get_or("transpose_a", false),
                      attrs.get_or("transpose_b", false));
}
Shape transpose(const Operands& in, const Attrs& /*attrs*/) {
  return known_from(in, 1) ? transposed_shape(shape_of(in, 0), in.values[1])
                           : rank_from(shape_of(in, 1));
}
Shape reshape(const Operands& in, const Attrs& /*attrs*/) {
  return known_from(in, 1) ? reshaped_shape(shape_of(in, 0), in.values[1])
                           : rank_from(shape_of(in, 1));
}
Shape dims(const Operands& in, const Attrs& /*attrs*/) { return {shape_of(in, 0).rank()}; }
Shape generated(const Operands& in, const Attrs& /*attrs*/) {
  return in.values[0].has_value() ? shape_from(in.values[0]) : rank_from(shape_of(in, 0));
}
Shape fill(const Operands& in, const Attrs& attrs) {
  require_rank(shape_of(in, 1), 0, "the value");
  return generated(in, attrs);
}
Shape range(const Operands& in, const Attrs& /*attrs*/) {
  if (!known_from(in, 0)) return Shape::unknown(1);
  return {range_length(in.values[0], in.values[1], in.values[2])};
}
Shape slice(const Operands& in, const Attrs& attrs) {
  const Shape& input = shape_of(in, 0);
  if (!input.has_rank()) return input;
  if (known_from(in, 1)) {
    return resolve_slice(input, in.values[1], in.values[2], in.values[3], SliceBits(attrs)).shape;
  }
  // A single index may vary, as in x[i], and the shape is still known.
  const std::int64_t entries = shape_of(in, 3).elements();
  const auto shrunk = attrs.get_or<std::int64_t>("shrink_axis_mask", 0);
  const bool only_indices = entries >= 0 && entries <= input.rank() &&
                            shrunk == (std::int64_t{1} << entries) - 1 &&
                            attrs.get_or<std::int64_t>("ellipsis_mask", 0) == 0 &&
                            attrs.get_or<std::int64_t>("new_axis_mask", 0) == 0;
  return only_indices ? Shape(std::span(input.begin() + entries, input.end())) : Shape::unknown();
}
Shape reduce(const Operands& in, const Attrs& attrs) {
  if (!known_from(in, 1)) return Shape::unknown();
  return reduced_shape(shape_of(in, 0), in.values[1], attrs.get_or("keep_dims", false));
}
Shape scatter(const Operands& in, const Attrs& /*attrs*/) {
  check_scatter(shape_of(in, 0), shape_of(in, 1), shape_of(in, 2));
  return shape_of(in, 0);
}
Shape update(const Operands& in, const Attrs& attrs) {
  const auto& variable = attrs.get<Shape>("shape");
  if (!variable.compatible_with(shape_of(in, 1))) {
    reject("the variable has shape {}, but the value has shape {}", variable, shape_of(in, 1));
  }
  return variable;
}

// A type that no kernel takes would otherwise surface only when the whole graph is placed.
template <auto Rule>
Shape numbers(const Operands& in, const Attrs& attrs) {
  const DType dtype = in.types[0].dtype;
  if (dtype == DType::boolean || dtype == DType::resource)
    reject("it takes numbers, not {}. Cast the input first.", dtype);
  return Rule(in, attrs);
}
template <auto Rule>
Shape floats(const Operands& in, const Attrs& attrs) {
  require_float(in.types[0].dtype);
  return Rule(in, attrs);
}
Shape normal(const Operands& in, const Attrs& attrs) {
  require_float(attrs.get<DType>("dtype"));
  return generated(in, attrs);
}

std::vector<OpDef> make_table() {
  const std::initializer_list<std::pair<std::string_view, decltype(OpDef::shape)>> rows = {
      {"Sqrt(x: T) -> y: T", floats<same>},
      {"Square(x: T) -> y: T", numbers<same>},
      {"Neg(x: T) -> y: T", numbers<same>},
      {"Exp(x: T) -> y: T", floats<same>},
      {"Log(x: T) -> y: T", floats<same>},
      {"Tanh(x: T) -> y: T", floats<same>},
      {"Relu(features: T) -> activations: T", numbers<same>},
      {"Cast(x: SrcT) -> y: DstT", same},
      {"AddV2(x: T, y: T) -> z: T", numbers<broadcast>},
      {"Sub(x: T, y: T) -> z: T", numbers<broadcast>},
      {"Mul(x: T, y: T) -> z: T", numbers<broadcast>},
      {"RealDiv(x: T, y: T) -> z: T", floats<broadcast>},
      {"Maximum(x: T, y: T) -> z: T", numbers<broadcast>},
      {"Greater(x: T, y: T) -> z: bool", numbers<broadcast>},
      {"Less(x: T, y: T) -> z: bool", numbers<broadcast>},
      {"Equal(x: T, y: T) -> z: bool", broadcast},

      {"MatMul(a: T, b: T) -> product: T", numbers<matmul>},
      {"Sum(input: T, reduction_indices: Tidx) -> output: T", numbers<reduce>},
      {"Mean(input: T, reduction_indices: Tidx) -> output: T", numbers<reduce>},

      {"Const() -> output: dtype", constant},
      {"Placeholder() -> output: dtype", declared},
      {"Identity(input: T) -> output: T", same},
      {"Transpose(x: T, perm: Tperm) -> y: T", transpose},
      {"Reshape(tensor: T, shape: Tshape) -> output: T", reshape},
      {"Shape(input: T) -> output: out_type", dims},
      {"ZerosLike(x: T) -> y: T", same},
      {"Fill(dims: index_type, value: T) -> output: T", fill},
      {"Range(start: Tidx, limit: Tidx, delta: Tidx) -> output: Tidx", numbers<range>},
      {"StridedSlice(input: T, begin: Index, end: Index, strides: Index) -> output: T", slice},
      {"TensorScatterUpdate(tensor: T, indices: Tindices, updates: T) -> output: T", scatter},
      {"RandomStandardNormal(shape: T) -> output: dtype!", normal},

      {"VarHandleOp() -> resource: resource!", scalar},
      {"VarIsInitializedOp(resource: resource) -> is_initialized: bool!", scalar},
      {"ReadVariableOp(resource: resource) -> value: dtype!", declared},
      {"AssignVariableOp(resource: resource, value: dtype)!", update},
      {"AssignAddVariableOp(resource: resource, value: dtype)!", update},
      {"AssignSubVariableOp(resource: resource, value: dtype)!", update},

      {"NoOp()", nullptr},
      {"Assert(condition: bool, data: T...)!", nullptr},
      {"PyFunc(input: Tin...) -> output: Tout...!", nullptr},
      {"If(cond: Tcond, input: Tin...) -> output: Tout...!", nullptr},
      {"Case(branch_index: int32, input: Tin...) -> output: Tout...!", nullptr},
      {"While(input: T...) -> output: T...!", nullptr},
      {"StatefulPartitionedCall(args: Tin...) -> output: Tout...!", nullptr},
      {"StatelessIf(cond: Tcond, input: Tin...) -> output: Tout...", nullptr},
      {"StatelessCase(branch_index: int32, input: Tin...) -> output: Tout...", nullptr},
      {"StatelessWhile(input: T...) -> output: T...", nullptr},
      {"PartitionedCall(args: Tin...) -> output: Tout...", nullptr},
      {"_Arg() -> output: T!", declared},
      {"_Retval(input: T)!", nullptr},

      // What flattening adds. These are placed, and never run.
      {"IdentityN(input: T...) -> output: T...", nullptr},
      {"Switch(data: T, pred: bool) -> output_false: T, output_true: T", nullptr},
      {"_SwitchN(data: T, output_index: int32) -> outputs: num_outs*T", nullptr},
      {"Merge(inputs: N*T) -> output: T, value_index: int32", nullptr},
      {"Enter(data: T) -> output: T", nullptr},
      {"Exit(data: T) -> output: T", nullptr},
      {"NextIteration(data: T) -> output: T", nullptr},
      {"LoopCond(input: bool) -> output: bool", nullptr},
  };
  std::vector<OpDef> table;
  for (const auto& [text, shape] : rows) table.push_back({Signature::parse(text), shape});
  return table;
}

}  // namespace

std::span<const OpDef> op_table() {
  static const std::vector<OpDef> table = make_table();
  return table;
}

const OpDef* find_op(std::string_view op) {
  static const auto index = [] {
    std::unordered_map<std::string_view, const OpDef*> by_name;
    for (const OpDef& def : op_table()) by_name[def.signature.op.view()] = &def;
    return by_name;
  }();
  const auto found = index.find(op);
  return found == index.end() ? nullptr : found->second;
}

Node make_node(std::string name, std::string_view op, const Operands& operands, Attrs attrs) {
  const OpDef* def = find_op(op);
  if (def == nullptr) throw Error(ErrorCode::not_found, "there is no op named '{}'", op);
  Node node{.name = std::move(name), .op = def->signature.op, .stateful = def->signature.stateful};
  try {
    def->signature.bind(operands.types, attrs);
    node.outputs = port_types(def->signature.outputs, attrs);
    const Shape shape = def->shape != nullptr ? def->shape(operands, attrs) : Shape::unknown();
    if (!node.outputs.empty()) {
      node.outputs[0].shape = shape;
      node.outputs[0].bytes();  // Refuses a size that overflows now, while the node has a name.
    }
  } catch (const Error& error) {
    throw Error(error.code(), "node '{}' ({}): {}", node.name, op, error.what());
  }
  node.attrs = std::move(attrs);
  return node;
}

}  // namespace placelab
