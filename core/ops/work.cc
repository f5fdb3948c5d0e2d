#include "core/ops/work.h"

#include <unordered_map>

#include "core/base/text.h"
#include "core/ops/einsum.h"
#include "core/ops/op_lists.h"

namespace placelab {
namespace {

constexpr double kSumScratchBytes = 64 << 10;

double dim(const Shape& shape, int axis) {
  if (axis < 0) axis += shape.rank();
  return axis >= 0 && axis < shape.rank() && shape[axis] >= 0 ? static_cast<double>(shape[axis])
                                                              : 1;
}

double assumed_elements(const Shape& shape) {
  double count = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) count *= dim(shape, axis);
  return count;
}

// One node, while its cost is worked out. A port that it lacks counts as unknown.
struct Work {
  const Node& node;
  const Operands& operands;
  std::span<const TensorType> outputs;
  OpCost& cost;

  TensorType in(size_t port) const {
    return port < operands.types.size() ? operands.types[port] : TensorType();
  }
  TensorType out() const { return outputs.empty() ? TensorType() : outputs[0]; }

  void touch(const TensorType& type, double times = 1) const {
    cost.bytes += times * assumed_bytes(type);
    if (assumed_elements(type.shape) < cost.elements || type.dtype == DType::resource) return;
    cost.elements = assumed_elements(type.shape);
    cost.dtype = type.dtype;
  }
};

void each_operand(const Work& work) {
  for (const TensorType& type : work.operands.types) work.touch(type);
  for (const TensorType& type : work.outputs) work.touch(type);
}

template <int Times>
void output_only(const Work& work) {
  work.touch(work.out(), Times);
}

template <int Port, int Times>
void input_only(const Work& work) {
  work.touch(work.in(Port), Times);
}

// Statistics take a pass of their own.
void with_second_pass(const Work& work) {
  each_operand(work);
  if (work.node.attrs.get_or("is_training", true)) work.touch(work.in(0));
}

// Whether a reduction is known to be over the last axes.
bool sums_rows(const Operands& operands) {
  if (operands.values.size() < 2 || !operands.values[1].has_value()) return false;
  const int rank = operands.types[0].shape.rank();
  const std::vector<double> axes = operands.values[1].to_doubles();
  return std::all_of(axes.begin(), axes.end(), [&](double axis) {
    return (axis < 0 ? -axis : rank - axis) <= static_cast<double>(axes.size());
  });
}

// As the runtime does it: float16 is widened first, and other than rows are transposed first.
void sum(const Work& work) {
  each_operand(work);
  OpCost& cost = work.cost;
  if (work.node.op == "Mean") cost.launches = 3;
  const bool half = cost.dtype == DType::float16;
  const int copies = (half ? 1 : 0) +
                     (assumed_elements(work.out().shape) > 1 && !sums_rows(work.operands) ? 1 : 0);
  cost.temporary_bytes = (half ? 2 : 1) * (copies * assumed_bytes(work.in(0)) +
                                           (half ? assumed_bytes(work.out()) : 0)) +
                         kSumScratchBytes;
}

// The CPU draws each value with a scalar generator, and for a normal one a logarithm and a sine.
template <int Exponentials>
void draw(const Work& work) {
  each_operand(work);
  work.cost.elements *= Exponentials;
}

void multiply(const Work& work, const Product& product) {
  each_operand(work);
  work.cost.product = product;
  work.cost.dtype = work.out().dtype;
  work.cost.elements = work.cost.bytes / std::max(size_of(work.cost.dtype), 1);
}

void matmul(const Work& work) {
  const Shape result = work.out().shape;
  const bool flipped =
      work.node.attrs.get_or("transpose_a", false) || work.node.attrs.get_or("adj_x", false);
  Product product{1, dim(result, -2), dim(work.in(0).shape, flipped ? -2 : -1), dim(result, -1)};
  // One matrix on the right serves the whole batch, as one tall product.
  for (int axis = 0; axis < result.rank() - 2; ++axis)
    (work.in(1).shape.rank() == 2 ? product.m : product.batch) *= dim(result, axis);
  multiply(work, product);
}

void einsum(const Work& work) {
  const std::array shapes = {work.in(0).shape, work.in(1).shape};
  const auto bound = Einsum::bind(work.node.attrs.get_or<std::string>("equation", ""), shapes);
  if (work.operands.types.size() != 2 || !bound) {
    work.cost.family = Family::streaming;
    return each_operand(work);
  }
  Product product{1, 1, 1, 1};
  for (const auto& [label, size] : bound->sizes) {
    const auto in = [&, label = label](const std::string& term) {
      return term.find(label) != std::string::npos;
    };
    const bool both = in(bound->inputs[0]) && in(bound->inputs[1]);
    if (!both && !in(bound->output)) continue;  // It is summed away beforehand.
    double& extent = !in(bound->output)     ? product.k
                     : both                 ? product.batch
                     : in(bound->inputs[0]) ? product.m
                                            : product.n;
    extent *= size < 0 ? 1 : static_cast<double>(size);
  }
  multiply(work, product);
}

// A product of positions, windows and channels. Each gradient is as much work as the op itself.
void convolve(const Work& work) {
  const std::string_view op = work.node.op.view();
  const bool gradient = op.find("Backprop") != std::string_view::npos;
  const Shape filter =
      (op.find("BackpropFilter") != std::string_view::npos ? work.out() : work.in(1)).shape;
  const double results = assumed_elements((gradient ? work.in(2) : work.out()).shape);
  if (op.starts_with("Depthwise")) {
    each_operand(work);
    work.cost.flops = 2 * results * dim(filter, 0) * dim(filter, 1);
    return;
  }
  const double channels = std::max(dim(filter, -1), 1.0);
  multiply(work, {1, results / channels, assumed_elements(filter) / channels, channels});
}

// Each step of each sequence meets each weight once, and twice more for the gradients.
template <int Sequences, int Weights>
void recur(const Work& work) {
  const Shape input = work.in(Sequences).shape;
  const double width = std::max(dim(input, 2), 1.0);
  const bool gradient = work.node.op.view().find("Backprop") != std::string_view::npos ||
                        work.node.op.view().find("Grad") != std::string_view::npos;
  multiply(work, {gradient ? 2.0 : 1.0, dim(input, 0) * dim(input, 1), width,
                  assumed_elements(work.in(Weights).shape) / width});
}

void pool(const Work& work) {
  each_operand(work);
  const bool gradient = work.node.op.view().ends_with("Grad");
  work.cost.flops = assumed_elements((gradient ? work.in(1) : work.out()).shape);
  for (const std::int64_t size : work.node.attrs.get_or<std::vector<std::int64_t>>("ksize", {}))
    work.cost.flops *= static_cast<double>(std::max<std::int64_t>(size, 1));
}

// It reads the gradient, and reads and writes as much of the variable and of each slot.
void update(const Work& work) {
  const std::vector<TensorType>& inputs = work.operands.types;
  TensorType gradient;
  double states = 0;
  for (const TensorType& input : inputs) {
    states += input.dtype == DType::resource ? 1 : 0;
    if (assumed_bytes(input) > assumed_bytes(gradient)) gradient = input;
  }
  // TensorFlow 1 variables come first, with the shape of the output.
  if (const auto other = std::find_if(inputs.begin(), inputs.end(),
                                      [&](const TensorType& input) { return input != work.out(); });
      !work.outputs.empty()) {
    states = static_cast<double>(other - inputs.begin());
    if (work.node.op.view().starts_with("Sparse") && other != inputs.end()) {
      gradient =
          *std::max_element(other, inputs.end(), [](const TensorType& a, const TensorType& b) {
            return assumed_bytes(a) < assumed_bytes(b);
          });
    }
  }
  work.touch(gradient, 1 + 2 * states);
  work.cost.flops = 3 * states * work.cost.elements;
}

enum Trait : std::uint8_t { kInPlace = 1, kReadsIndices = 2, kWritesVariable = 4 };

struct Row {
  std::string_view kind;
  Family family;
  void (*count)(const Work&) = each_operand;
  int flops_per_element = 0;
  int traits = 0;
};

Row row_of(std::string_view op) {
  static const auto table = [] {
    using enum Family;
    using namespace op_lists;
    const std::initializer_list<std::pair<Row, std::string_view>> lists = {
        {{kViews, free},
         "Const NoOp Shape ShapeN Size Rank Assert VarHandleOp ReadVariableOp AssignVariableOp "
         "VariableShape VarIsInitializedOp IsVariableInitialized Variable VariableV2 "
         "ControlTrigger TensorListReserve EmptyTensorList TensorListLength"},
        {{kViews, view}, kForwarding},
        {{kViews, view},
         "IdentityN Switch RefSwitch Merge RefMerge PlaceholderWithDefault Squeeze Bitcast "
         "TensorListSetItem TensorListPushBack TensorListPopBack"},
        {{kViews, view, nullptr, 0, kReadsIndices}, "Reshape ExpandDims"},

        {{kElementwise, streaming, each_operand, 1, kInPlace}, kCheapUnary},
        {{kElementwise, streaming, each_operand, 1, kInPlace}, kCheapBinary},
        {{kElementwise, streaming, each_operand, 1, kInPlace},
         "BiasAdd AddN ClipByValue Select SelectV2"},
        {{kElementwise, streaming, each_operand, 1},
         "Cast Less LessEqual Greater GreaterEqual Equal NotEqual IsNan IsInf IsFinite "
         "CheckNumerics"},
        {{kElementwise, divide, each_operand, 1, kInPlace}, kDividingUnary},
        {{kElementwise, divide, each_operand, 1, kInPlace}, kDividingBinary},
        {{kElementwise, transcendental, each_operand, 1, kInPlace}, kTranscendentalUnary},
        {{kElementwise, transcendental, each_operand, 1, kInPlace}, kTranscendentalBinary},
        {{"random numbers", transcendental, draw<4>}, kUniform},
        {{"random numbers", transcendental, draw<25>}, kNormal},

        {{"reductions", streaming, each_operand, 1, kReadsIndices}, kReductions},
        {{"reductions", streaming, sum, 1, kReadsIndices}, "Sum Mean"},
        {{"reductions", streaming, each_operand, 1},
         "ArgMax ArgMin BiasAddGrad L2Loss Cumsum Cumprod TopKV2 InTopKV2"},
        {{kProducts, Family::matmul, placelab::matmul}, kMatMuls},
        {{kProducts, Family::matmul, einsum}, "Einsum"},
        {{"convolutions", Family::matmul, convolve},
         "Conv2D Conv2DBackpropInput Conv2DBackpropFilter Conv3D Conv3DBackpropInputV2 "
         "Conv3DBackpropFilterV2"},
        {{"convolutions", streaming, convolve},
         "DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput "
         "DepthwiseConv2dNativeBackpropFilter"},
        {{"recurrent cells", Family::matmul, recur<0, 3>},
         "CudnnRNN CudnnRNNV2 CudnnRNNV3 CudnnRNNBackprop CudnnRNNBackpropV2 CudnnRNNBackpropV3"},
        {{"recurrent cells", Family::matmul, recur<1, 4>},
         "BlockLSTM BlockLSTMV2 BlockLSTMGrad BlockLSTMGradV2"},
        {{"pooling", streaming, pool},
         "MaxPool AvgPool MaxPool3D AvgPool3D MaxPoolGrad AvgPoolGrad MaxPool3DGrad AvgPool3DGrad"},
        {{"batch normalisation", streaming, with_second_pass, 4},
         "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 FusedBatchNormGrad FusedBatchNormGradV2 "
         "FusedBatchNormGradV3"},
        {{"softmax", transcendental, with_second_pass, 5},
         "Softmax LogSoftmax SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits"},

        {{"data movement", streaming},
         "ConcatV2 Concat Pack Unpack Split SplitV Pad PadV2 MirrorPad Tile ReverseV2 BroadcastTo "
         "StridedSliceGrad SpaceToBatchND BatchToSpaceND SpaceToDepth DepthToSpace Range OneHot "
         "Snapshot ResizeBilinear ResizeNearestNeighbor BroadcastGradientArgs ConcatOffset "
         "InvertPermutation TensorListStack TensorListFromTensor TensorListGetItem"},
        {{"data movement", streaming, each_operand, 0, kReadsIndices}, "Transpose Fill"},
        {{"data movement", streaming, output_only<1>}, "ZerosLike OnesLike"},
        {{"data movement", streaming, output_only<2>, 0, kReadsIndices}, "StridedSlice Slice"},
        {{"gather and scatter", streaming, output_only<2>},
         "Gather GatherV2 GatherNd ResourceGather ResourceGatherNd"},
        {{"gather and scatter", streaming},
         "ScatterNd UnsortedSegmentSum SegmentSum DynamicStitch DynamicPartition"},
        {{"gather and scatter", streaming, input_only<2, 2>, 0, kInPlace | kReadsIndices},
         "TensorScatterUpdate TensorScatterAdd TensorScatterSub"},
        {{"gather and scatter", streaming, input_only<2, 3>, 1, kWritesVariable},
         "ResourceScatterAdd ResourceScatterSub ResourceScatterUpdate ResourceScatterNdAdd "
         "ResourceScatterNdUpdate ScatterAdd ScatterSub ScatterUpdate ScatterNdUpdate"},
        {{"updates", streaming, input_only<1, 3>, 1}, "AssignAddVariableOp AssignSubVariableOp"},
        {{"updates", streaming, input_only<1, 3>, 1, kWritesVariable},
         "Assign AssignAdd AssignSub"},
    };
    std::unordered_map<std::string_view, Row> rows;
    for (const auto& [row, ops] : lists) {
      for (const std::string_view name : split(ops)) rows.insert_or_assign(name, row);
    }
    return rows;
  }();
  if (const auto found = table.find(op); found != table.end()) return found->second;
  for (const std::string_view start :
       {"Apply", "SparseApply", "ResourceApply", "ResourceSparseApply"}) {
    if (op.starts_with(start)) return {"updates", Family::divide, update, 0, kWritesVariable};
  }
  return {kUnlistedOps, Family::streaming};
}

}  // namespace

double assumed_bytes(const TensorType& type) {
  return type.dtype == DType::resource ? 0 : assumed_elements(type.shape) * size_of(type.dtype);
}

OpCost product_cost(const Product& p, DType dtype) {
  const double elements = p.batch * (p.m * p.k + p.k * p.n + p.m * p.n);
  return {Family::matmul, dtype, elements * size_of(dtype), elements, p};
}

bool is_view(const Node& node) { return row_of(node.op.view()).kind == kViews; }

OpCost op_cost(const Node& node, const Operands& operands, std::span<const TensorType> outputs) {
  const Row row = row_of(node.op.view());
  OpCost cost{.family = row.family,
              .in_place = (row.traits & kInPlace) != 0,
              .reads_indices = (row.traits & kReadsIndices) != 0,
              .kind = row.kind};
  cost.aliases = row.family == Family::view || (row.traits & kWritesVariable) != 0;
  if (row.family == Family::free || row.family == Family::view) {
    cost.launches = 0;
    return cost;
  }
  row.count({node, operands, outputs, cost});
  cost.flops += cost.product.flops() + row.flops_per_element * cost.elements;
  return cost;
}

}  // namespace placelab
