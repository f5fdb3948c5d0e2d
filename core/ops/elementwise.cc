// Elementwise ops, reductions and products.
#include <functional>
#include <numeric>

#include "core/ops/einsum.h"
#include "core/ops/facts.h"
#include "core/ops/op_lists.h"
#include "core/ops/shape_math.h"

namespace placelab::shapes {
namespace {

// What the output's type makes of an exact result. Narrow types, which would wrap, are left open.
double stored(const Op& op, double value) {
  switch (op.node.outputs.at(0).dtype) {
    case DType::int32:
      return std::abs(value) < 0x1p31 ? std::trunc(value) : kOpen;
    case DType::int64:
      return std::abs(value) < 0x1p53 ? std::trunc(value) : kOpen;
    case DType::float32:
      return std::abs(value) < 0x1p127 ? static_cast<float>(value) : kOpen;
    case DType::float64:
      return value;
    case DType::boolean:
      return std::isnan(value) ? kOpen : value != 0 ? 1 : 0;
    default:
      return kOpen;
  }
}

void broadcast(const Op& op) {
  Shape shape = op.in(0).shape;
  for (int port = 1; port < op.inputs(); ++port) shape = broadcast_shape(shape, op.in(port).shape);
  op.out().shape = shape;
}

// Works out the values too, where each input has all of them or one for all.
template <class Formula>
void evaluate(const Op& op, const Formula& formula) {
  const std::int64_t size = op.out().shape.elements();
  for (int port = 0; port < op.inputs(); ++port) {
    const std::int64_t given = std::ssize(op.in(port).values);
    if (given == 0 || (given != 1 && given != size)) return;
  }
  for (std::int64_t i = 0; size <= kMaxValues && i < size; ++i) {
    const auto at = [&](int port) { return op.in(port).values[i % op.in(port).values.size()]; };
    op.out().values.push_back(stored(op, formula(at)));
  }
}

template <auto Formula>
void unary(const Op& op) {
  like<0>(op);
  evaluate(op, [](const auto& at) { return Formula(at(0)); });
}

template <auto Formula>
void binary(const Op& op) {
  broadcast(op);
  evaluate(op, [](const auto& at) {
    return std::isnan(at(0)) || std::isnan(at(1)) ? kOpen
                                                  : static_cast<double>(Formula(at(0), at(1)));
  });
}

void select(const Op& op) {
  if (op.node.op == "Select") {
    op.out().shape = refined(op.in(1).shape, op.in(2).shape);
  } else {
    broadcast(op);
  }
  evaluate(op, [](const auto& at) {
    return std::isnan(at(0)) ? kOpen : at(0) != 0 ? at(1) : at(2);
  });
}

void reduce(const Op& op) {
  const bool keep = op.flag("keep_dims");
  if (keep) op.out().shape = Shape::unknown(op.in(0).shape.rank());
  op.out().shape = reduced_shape(op.in(0).shape, Tensor::of(op.ints(1)), keep);
}

// Works out the value too, where all is reduced to one.
template <auto Formula>
void reduce_with(const Op& op) {
  reduce(op);
  const std::vector<double>& values = op.in(0).values;
  if (op.out().shape.elements() != 1 || values.empty() ||
      std::any_of(values.begin(), values.end(), [](double value) { return std::isnan(value); }))
    return;
  op.out().values = {
      stored(op, std::accumulate(values.begin() + 1, values.end(), values[0], Formula))};
}

void matmul(const Op& op) {
  const bool batched = op.node.op.view().starts_with("Batch");
  const Dims a = batched ? op.dims(0) : op.dims(0, 2);
  const Dims b = batched ? op.dims(1) : op.dims(1, 2);
  need(a.size() >= 2 && b.size() >= 2);
  const auto batch = [](const Dims& dims) { return Shape(std::span(dims).first(dims.size() - 2)); };
  Shape shape = broadcast_shape(batch(a), batch(b));
  shape.push_back(a.end()[op.flag(batched ? "adj_x" : "transpose_a") ? -1 : -2]);
  shape.push_back(b.end()[op.flag(batched ? "adj_y" : "transpose_b") ? -2 : -1]);
  op.out().shape = shape;
}

void einsum(const Op& op) {
  std::vector<Shape> shapes;
  for (int port = 0; port < op.inputs(); ++port) shapes.push_back(op.in(port).shape);
  const std::optional<Einsum> bound = Einsum::bind(op.text("equation"), shapes);
  if (!bound) return;
  Dims dims;
  for (const char label : bound->output) dims.push_back(bound->sizes.at(label));
  op.set(dims);
}

}  // namespace

void add_math_rules(Rules& rules) {
  using namespace op_lists;
  for (const std::string_view ops : {kCheapUnary, kDividingUnary, kTranscendentalUnary})
    rules.add(ops, like<0>);
  for (const std::string_view ops : {kCheapBinary, kDividingBinary, kTranscendentalBinary})
    rules.add(ops, broadcast);
  rules.add(
      "IsNan IsInf IsFinite Real Imag ComplexAbs Angle ClipByValue CheckNumerics CheckNumericsV2 "
      "Cumsum Cumprod Bucketize AsString StringToNumber StringToHashBucketFast "
      "FakeQuantWithMinMaxVars FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVarsPerChannel "
      "QuantizeAndDequantizeV2 QuantizeAndDequantizeV4 Dequantize MatrixInverse Cholesky "
      "FFT IFFT FFT2D IFFT2D FFT3D IFFT3D CumulativeLogsumexp MatrixSquareRoot PopulationCount "
      "BesselI0 BesselI0e BesselI1 BesselI1e",
      like<0>);
  rules.add("Complex ApproximateEqual NextAfter Betainc StringJoin RandomGammaGrad IgammaGradA",
            broadcast);

  // Shapes are computed with these.
  rules.add("Cast", unary<[](double x) { return x; }>);
  rules.add("Neg", unary<[](double x) { return -x; }>);
  rules.add("Floor", unary<[](double x) { return std::floor(x); }>);
  rules.add("Ceil", unary<[](double x) { return std::ceil(x); }>);
  rules.add("Add AddV2", binary<std::plus<>{}>);
  rules.add("Sub", binary<std::minus<>{}>);
  rules.add("Mul", binary<std::multiplies<>{}>);
  rules.add("Div RealDiv", binary<std::divides<>{}>);
  rules.add("FloorDiv", binary<[](double x, double y) { return std::floor(x / y); }>);
  rules.add("FloorMod", binary<[](double x, double y) { return x - y * std::floor(x / y); }>);
  rules.add("Maximum", binary<[](double x, double y) { return std::max(x, y); }>);
  rules.add("Minimum", binary<[](double x, double y) { return std::min(x, y); }>);
  rules.add("Pow", binary<[](double x, double y) { return std::pow(x, y); }>);
  rules.add("Abs", unary<[](double x) { return std::abs(x); }>);
  rules.add("Round Rint", unary<[](double x) { return std::nearbyint(x); }>);
  rules.add("LogicalAnd", binary<std::logical_and<>{}>);
  rules.add("LogicalOr", binary<std::logical_or<>{}>);
  rules.add("Less", binary<std::less<>{}>);
  rules.add("LessEqual", binary<std::less_equal<>{}>);
  rules.add("Greater", binary<std::greater<>{}>);
  rules.add("GreaterEqual", binary<std::greater_equal<>{}>);
  rules.add("Equal NotEqual", [](const Op& op) {
    // Without the error, shapes that do not broadcast give a scalar.
    need(op.node.attrs.get_or("incompatible_shape_error", true) ||
         (op.in(0).shape.elements() >= 0 && op.in(1).shape.elements() >= 0));
    (op.node.op == "Equal" ? binary<std::equal_to<>{}> : binary<std::not_equal_to<>{}>)(op);
  });
  rules.add("Select SelectV2", select);

  rules.add("AddN AccumulateNV2", [](const Op& op) {
    // The lists that it adds have one length, and items of one shape.
    Contents lists;
    for (int port = 0; port < op.inputs(); ++port) {
      op.out().shape = refined(op.out().shape, op.in(port).shape);
      const Contents& list = op.contents(port);
      lists.length = std::max(lists.length, list.length);
      lists.item->shape = refined(lists.item->shape, list.item.value_or(Fact{list.declared}).shape);
    }
    if (op.node.outputs.at(0).dtype == DType::variant) op.set_contents(lists);
  });
  rules.add(kReductions, reduce);
  rules.add("Sum", reduce_with<std::plus<>{}>);
  rules.add("Prod", [](const Op& op) {
    reduce_with<std::multiplies<>{}>(op);
    if (op.in(0).shape.elements() == 0 && op.out().shape.elements() == 1) op.out().values = {1};
  });
  rules.add("Max Any", reduce_with<[](double x, double y) { return std::max(x, y); }>);
  rules.add("Min All", reduce_with<[](double x, double y) { return std::min(x, y); }>);
  rules.add("ArgMax ArgMin", [](const Op& op) {
    op.out().shape = reduced_shape(op.in(0).shape, Tensor::of(op.ints(1)), false);
  });
  rules.add(kMatMuls, matmul);
  rules.add("Einsum", einsum);
  rules.add("MatrixSolve Cross", like<1>);
  rules.add(
      "NcclAllReduce NcclBroadcast NcclReduce CollectiveReduce CollectiveReduceV2 "
      "CollectiveReduceV3 CollectiveBcastSend CollectiveBcastSendV2",
      like<0>);
  rules.add("MatrixDeterminant", without_last<2>);
  rules.add("ReduceJoin", reduce);
  rules.add("RFFT IRFFT", [](const Op& op) {
    Dims dims = op.dims(0);
    dims[normal_axis(-1, dims.size())] = op.node.op == "RFFT" ? op.scalar(1) / 2 + 1 : op.scalar(1);
    op.set(dims);
  });
  rules.add("Bitcast", [](const Op& op) {
    const int from = size_of(op.node.attrs.get<DType>("T"));
    const int to = size_of(op.node.attrs.get<DType>("type"));
    Dims dims = op.dims(0);
    need(to > 0 && (from >= to || !dims.empty()));
    if (from > to) dims.push_back(from / to);
    if (from < to) dims.pop_back();
    op.set(dims);
  });
}

}  // namespace placelab::shapes
