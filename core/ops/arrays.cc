// Ops that make, measure, reshape, join and split tensors.
#include <numeric>

#include "core/ops/facts.h"
#include "core/ops/op_lists.h"
#include "core/ops/shape_math.h"

namespace placelab::shapes {
namespace {

// The same elements in another shape.
void view(const Op& op, const Dims& dims) { op.out() = {Shape(dims), op.in(0).values}; }

void reshape(const Op& op) {
  op.out().shape = op.spelled(1);

  const std::int64_t size = op.in(0).shape.elements();
  need(op.out().shape.has_rank());
  Dims dims(op.out().shape.begin(), op.out().shape.end());
  const auto open = std::find(dims.begin(), dims.end(), kUnknown);
  if (size >= 0 && std::count(open, dims.end(), kUnknown) == 1) {
    *open = 1;
    const std::int64_t rest = Shape(dims).elements();
    *open = rest > 0 && size % rest == 0 ? size / rest : kUnknown;
  }
  view(op, dims);
}

void squeeze(const Op& op) {
  const Dims input = op.dims(0);
  Dims axes = op.node.attrs.get_or<Dims>("squeeze_dims", {});
  for (std::int64_t& axis : axes) axis = normal_axis(axis, input.size());
  Dims dims;
  for (int axis = 0; axis < std::ssize(input); ++axis) {
    need(!axes.empty() || input[axis] != kUnknown);
    if (axes.empty() ? input[axis] != 1 : std::count(axes.begin(), axes.end(), axis) == 0)
      dims.push_back(input[axis]);
  }
  view(op, dims);
}

void append_values(const Op& op, int first, int count) {
  need(op.out().shape.elements() <= kMaxValues);
  std::vector<double> all;
  for (int port = first; port < first + count; ++port) {
    const std::vector<double> part = op.values(port);
    all.insert(all.end(), part.begin(), part.end());
  }
  op.out().values = std::move(all);
}

void pack(const Op& op) {
  Shape each = Shape::unknown();
  for (int port = 0; port < op.inputs(); ++port) each = refined(each, op.in(port).shape);
  need(each.has_rank());
  Dims dims(each.begin(), each.end());
  const int axis = normal_axis(op.number("axis"), dims.size() + 1);
  dims.insert(dims.begin() + axis, op.inputs());
  op.set(dims);
  if (axis == 0) append_values(op, 0, op.inputs());
}

void unpack(const Op& op) {
  Dims dims = op.dims(0);
  dims.erase(dims.begin() + normal_axis(op.number("axis"), dims.size()));
  const bool scalars = dims.empty() && std::ssize(op.in(0).values) == op.outputs();
  for (int port = 0; port < op.outputs(); ++port) {
    op.set(dims, port);
    if (scalars) op.out(port).values = {op.in(0).values[port]};
  }
}

void concat(const Op& op) {
  const int count = op.inputs() - 1;
  const int first = op.node.op == "Concat" ? 1 : 0;
  int rank = -1;
  for (int i = 0; i < count; ++i) rank = std::max(rank, op.in(first + i).shape.rank());
  need(rank > 0);
  op.out().shape = Shape::unknown(rank);
  const int axis = normal_axis(op.scalar(first == 1 ? 0 : count), rank);
  Dims dims = op.dims(first, rank);
  for (int i = 1; i < count; ++i) {
    const Dims part = op.dims(first + i, rank);
    for (int d = 0; d < rank; ++d)
      dims[d] = d == axis ? plus(dims[d], part[d]) : std::max(dims[d], part[d]);
  }
  op.set(dims);
  if (axis == 0) append_values(op, first, count);
}

void concat_offset(const Op& op) {
  for (int port = 0; port < op.outputs(); ++port) op.out(port).shape = op.in(port + 1).shape;
  Dims offset(op.values(1).size());
  const int axis = normal_axis(op.scalar(0), offset.size());
  for (int port = 0; port < op.outputs(); ++port) {
    op.set_vector(offset, port);
    need(op.spelled(port + 1).rank() == std::ssize(offset));
    offset[axis] = plus(offset[axis], op.spelled(port + 1)[axis]);
  }
}

void split(const Op& op) {
  const bool even = op.node.op == "Split";
  Dims dims = op.dims(even ? 1 : 0);
  const int axis = normal_axis(op.scalar(even ? 0 : 2), dims.size());
  const std::int64_t whole = dims[axis];
  need(op.outputs() > 0);
  Dims sizes = even ? Dims(op.outputs(), whole < 0 ? kUnknown : whole / op.outputs()) : op.ints(1);
  need(std::ssize(sizes) == op.outputs());
  const auto open = std::find(sizes.begin(), sizes.end(), kUnknown);
  if (open != sizes.end() && whole >= 0) {
    *open = 0;
    const std::int64_t rest = std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0}, plus);
    *open = rest < 0 ? kUnknown : whole - rest;
  }
  std::span<const double> values = op.in(even ? 1 : 0).values;
  for (int port = 0; port < op.outputs(); ++port) {
    dims[axis] = sizes[port];
    op.set(dims, port);
    if (dims.size() > 1 || dims[0] < 0 || dims[0] > std::ssize(values)) values = {};
    if (values.empty()) continue;
    op.out(port).values.assign(values.begin(), values.begin() + dims[0]);
    values = values.subspan(dims[0]);
  }
}

void transpose(const Op& op) {
  op.out().shape = Shape::unknown(op.in(0).shape.rank());
  op.out().shape = transposed_shape(op.in(0).shape, Tensor::of(op.ints(1)));
  // The gradient of Tile works out a shape so.
  const std::vector<double>& values = op.in(0).values;
  if (values.empty() || op.ints(1) != Dims{1, 0}) return;
  const std::int64_t rows = op.in(0).shape[0];
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    op.out().values.push_back(values[i % rows * op.in(0).shape[1] + i / rows]);
}

// With a negative `Sign`, it takes the padding off again.
template <int Sign>
void pad(const Op& op) {
  op.out().shape = Shape::unknown(op.in(0).shape.rank());
  const Dims pads = op.ints(1);
  Dims dims = op.dims(0, static_cast<int>(pads.size() / 2));
  for (size_t i = 0; i < dims.size(); ++i) {
    const std::int64_t edge = plus(pads[2 * i], pads[2 * i + 1]);
    dims[i] = Sign > 0 || edge < 0 ? plus(dims[i], edge) : std::max(dims[i] - edge, kUnknown);
  }
  op.set(dims);
}

void tile(const Op& op) {
  const Shape copies = op.spelled(1);
  need(copies.has_rank());
  Dims dims = op.dims(0, copies.rank());
  for (int i = 0; i < copies.rank(); ++i) dims[i] = times(dims[i], copies[i]);
  op.set(dims);
}

void fill(const Op& op, double value) {
  const std::int64_t size = op.out().shape.elements();
  if (size >= 0 && size <= kMaxValues) op.out().values.assign(size, value);
}

void range(const Op& op) {
  op.out().shape = Shape::unknown(1);
  std::array<double, 3> given{};
  for (int port = 0; port < 3; ++port) {
    need(op.in(port).values.size() == 1);
    given.at(port) = op.in(port).values[0];
  }
  const auto [start, limit, delta] = given;
  double steps = (limit - start) / delta;
  // Rounding decides the length of a float32 range.
  if (op.node.outputs.at(0).dtype == DType::float32)
    steps = static_cast<float>(limit - start) / static_cast<float>(delta);
  need(steps >= 0 && steps < 0x1p53);
  op.set({static_cast<std::int64_t>(std::ceil(steps))});
  for (int i = 0; steps <= kMaxValues && i < steps; ++i)
    op.out().values.push_back(start + i * delta);
}

// The axes that each gradient of a broadcast must be summed over.
void broadcast_gradient_args(const Op& op) {
  op.out(0).shape = op.out(1).shape = Shape::unknown(1);
  std::array<Dims, 2> shapes = {op.ints(0), op.ints(1)};
  const bool same = shapes[0] == shapes[1];
  const size_t rank = std::max(shapes[0].size(), shapes[1].size());
  for (int port = 0; port < 2; ++port) {
    const Dims dims = joined(Dims(rank - shapes.at(port).size(), 1), shapes.at(port));
    Dims axes;
    for (int axis = 0; !same && axis < std::ssize(dims); ++axis) {
      if (dims[axis] == 1) axes.push_back(axis);
    }
    op.set_vector(axes, port);
  }
}

// SpaceToBatchND and its inverse.
void space_and_batch(const Op& op) {
  Dims dims = op.dims(0);
  const Dims blocks = op.ints(1);
  const Dims edges = op.ints(2);
  need(dims.size() > blocks.size() && edges.size() == 2 * blocks.size());
  const bool to_batch = op.node.op == "SpaceToBatchND";
  for (size_t i = 0; i < blocks.size(); ++i) {
    const std::int64_t edge = plus(edges[2 * i], edges[2 * i + 1]);
    need(blocks[i] > 0 && edge >= 0);
    std::int64_t& shrinks = to_batch ? dims[i + 1] : dims[0];
    std::int64_t& grows = to_batch ? dims[0] : dims[i + 1];
    if (to_batch) shrinks = plus(shrinks, edge);
    if (shrinks != kUnknown) shrinks /= blocks[i];
    grows = times(grows, blocks[i]);
    if (!to_batch && grows != kUnknown) grows -= edge;
  }
  op.set(dims);
}

Contents without_values(Contents contents) {
  if (contents.item) contents.item = Fact{contents.item->shape};
  return contents;
}

}  // namespace

void add_array_rules(Rules& rules) {
  rules.add("Const", [](const Op& op) {
    const auto* value = op.node.attrs.find<Tensor>("value");
    if (value != nullptr && value->has_value() && value->size() <= kMaxValues)
      op.out() = {value->shape(), value->to_doubles()};
  });
  rules.add("Shape ShapeN", [](const Op& op) {
    for (int port = 0; port < op.outputs(); ++port) {
      op.out(port).shape = Shape::unknown(1);
      if (op.in(port).shape.has_rank()) op.set_vector(op.dims(port), port);
    }
  });
  rules.add("Size", [](const Op& op) { op.set_scalar(op.in(0).shape.elements()); });
  rules.add("Rank", [](const Op& op) { op.set_scalar(op.in(0).shape.rank()); });
  rules.add("Reshape", reshape);
  rules.add("Squeeze", squeeze);
  rules.add("ExpandDims", [](const Op& op) {
    Dims dims = op.dims(0);
    dims.insert(dims.begin() + normal_axis(op.scalar(1), dims.size() + 1), 1);
    view(op, dims);
  });
  rules.add("Pack", pack);
  rules.add("Unpack", unpack);
  rules.add("Concat ConcatV2", concat);
  rules.add("ConcatOffset", concat_offset);
  rules.add("Split SplitV", split);
  rules.add("Transpose ConjugateTranspose", transpose);
  rules.add("Pad PadV2 MirrorPad", pad<1>);
  rules.add("MirrorPadGrad", pad<-1>);
  rules.add("Tile", tile);
  rules.add("Range", range);
  rules.add("SpaceToBatchND BatchToSpaceND", space_and_batch);
  rules.add("Fill", [](const Op& op) {
    spelled_by<0>(op);
    if (op.in(1).values.size() == 1) fill(op, op.in(1).values[0]);
  });
  rules.add("ZerosLike OnesLike", [](const Op& op) {
    like<0>(op);
    if (op.in(0).contents) op.set_contents(without_values(op.contents(0)));
    if (size_of(op.node.outputs.at(0).dtype) > 0) fill(op, op.node.op == "OnesLike" ? 1 : 0);
  });
  rules.add("InvertPermutation", [](const Op& op) {
    like<0>(op);
    const Dims order = op.ints(0);
    Dims inverse(order.size());
    for (int i = 0; i < std::ssize(order); ++i) inverse[normal_axis(order[i], order.size())] = i;
    op.set_vector(inverse);
  });
  rules.add("BroadcastGradientArgs", broadcast_gradient_args);
  rules.add("BroadcastArgs", [](const Op& op) {
    op.out().shape = Shape::unknown(1);
    const Shape both = broadcast_shape(op.spelled(0), op.spelled(1));
    if (both.has_rank()) op.set_vector({both.begin(), both.end()});
  });
  rules.add("BroadcastTo", spelled_by<1>);
  rules.add("Empty", spelled_by<0>);
  rules.add(op_lists::kUniform, spelled_by<0>);
  rules.add(op_lists::kNormal, spelled_by<0>);
  rules.add(
      "StatelessRandomGammaV2 StatelessRandomGammaV3 StatelessRandomPoisson "
      "StatelessRandomBinomial StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2 "
      "ParameterizedTruncatedNormal StatelessParameterizedTruncatedNormal",
      spelled_by<0>);
  rules.add("RandomGamma RandomPoissonV2", [](const Op& op) {
    const Shape draws = op.spelled(0);
    need(draws.has_rank());
    op.set(joined({draws.begin(), draws.end()}, op.dims(1)));
  });
  rules.add("StatelessRandomGetAlg", scalars);
  rules.add("RngReadAndSkip", [](const Op& op) { op.set({3}); });
  rules.add("StatelessRandomGetKeyCounter", [](const Op& op) {
    op.set({1}, 0);
    op.set({2}, 1);
  });
  rules.add(
      "ReverseV2 ReverseSequence Roll MatrixBandPart RandomShuffle StatelessShuffle "
      "MatrixSetDiagV3 Snapshot DeepCopy",
      like<0>);
}

}  // namespace placelab::shapes
