// Ops that pick elements by their indices, or put them there.
#include "core/ops/facts.h"
#include "core/ops/shape_math.h"

namespace placelab::shapes {
namespace {

void strided_slice(const Op& op) {
  const Shape input(op.dims(0));
  const Tensor strides = Tensor::of(op.ints(3));
  const std::vector<double> begins = op.values(1);
  const std::vector<double> ends = op.values(2);
  need(begins.size() == ends.size() && begins.size() < Shape::kMaxRank);
  // An unknown bound is tried as nothing and as all. What the two agree on is certain.
  std::array<Dims, 2> first;
  std::array<Dims, 2> last;
  bool known = true;
  for (size_t i = 0; i < begins.size(); ++i) {
    const auto has = [&](std::string_view mask) { return (op.number(mask) >> i & 1) != 0; };
    const bool single = has("shrink_axis_mask");
    const bool unused = has("ellipsis_mask") || has("new_axis_mask");
    known = known && (unused || ((!std::isnan(begins[i]) || (has("begin_mask") && !single)) &&
                                 (!std::isnan(ends[i]) || has("end_mask") || single)));
    const auto bound = [](double value, std::int64_t guess) {
      return std::isnan(value) ? guess
                               : static_cast<std::int64_t>(std::clamp(value, -0x1p62, 0x1p62));
    };
    constexpr std::int64_t kFar = std::int64_t{1} << 62;
    for (const int side : {0, 1}) {
      first.at(side).push_back(bound(begins[i], single ? 0 : side == 0 ? kFar : -kFar));
      last.at(side).push_back(bound(ends[i], side == 0 ? -kFar : kFar));
    }
  }
  const auto resolve = [&](int side) {
    return resolve_slice(input, Tensor::of(first.at(side)), Tensor::of(last.at(side)), strides,
                         SliceBits(op.node.attrs));
  };
  const Slice slice = resolve(0);
  op.out().shape = known ? slice.shape : common_shape(slice.shape, resolve(1).shape);
  if (!known || input.rank() != 1 || !op.in(0).has_values()) return;
  const auto [start, step, count] = slice.axes[0];
  for (std::int64_t i = 0; i < count; ++i)
    op.out().values.push_back(op.in(0).values[start + i * step]);
}

void slice(const Op& op) {
  const std::vector<double> sizes = op.values(2);
  const Shape asked = op.spelled(2);
  const Shape start = op.spelled(1);
  need(asked.has_rank() && start.rank() == asked.rank());
  Dims dims = op.dims(0, asked.rank());
  for (int i = 0; i < asked.rank(); ++i) {
    dims[i] = sizes[i] == -1 && dims[i] >= 0 && start[i] >= 0 ? dims[i] - start[i] : asked[i];
  }
  op.set(dims);
  const std::vector<double>& all = op.in(0).values;
  const std::int64_t end = dims.size() == 1 ? plus(start[0], dims[0]) : kUnknown;
  if (end >= 0 && end <= std::ssize(all))
    op.out().values.assign(all.begin() + start[0], all.begin() + end);
}

void gather(const Op& op) {
  const Shape& source = op.node.op == "ResourceGather" ? op.contents(0).declared : op.in(0).shape;
  need(source.has_rank());
  const Dims params(source.begin(), source.end());
  const Dims indices = op.dims(1);
  const std::int64_t given = op.number("batch_dims");
  const int batch =
      given < 0 ? normal_axis(given, indices.size()) : normal_axis(given, indices.size() + 1);
  const int axis = normal_axis(op.inputs() > 2 ? op.scalar(2) : batch, params.size());
  op.set(joined(joined({params.begin(), params.begin() + axis}, std::span(indices).subspan(batch)),
                std::span(params).subspan(axis + 1)));
  if (params.size() != 1 || !op.in(0).has_values() || op.node.op == "ResourceGather") return;
  std::vector<double> picked;
  for (const std::int64_t index : op.ints(1))
    picked.push_back(op.in(0).values[normal_axis(index, op.in(0).values.size())]);
  op.out().values = std::move(picked);
}

void gather_nd(const Op& op) {
  const Dims params = op.dims(0);
  Dims dims = op.dims(1);
  need(!dims.empty() && dims.back() >= 0 && dims.back() <= std::ssize(params));
  const std::int64_t depth = dims.back();
  dims.pop_back();
  op.set(joined(dims, std::span(params).subspan(depth)));
}

// `count` rows, each like what follows the first `skipped` axes of the input at `port`.
void rows_of(const Op& op, std::int64_t count, int port, size_t skipped) {
  const Dims data = op.dims(port);
  need(skipped <= data.size());
  op.set(joined({count}, std::span(data).subspan(skipped)));
}

void stitch(const Op& op) {
  const int count = op.inputs() / 2;
  rows_of(op, kUnknown, count, op.dims(0).size());
  std::int64_t rows = 0;
  for (int i = 0; i < count; ++i) {
    for (const std::int64_t index : op.ints(i)) rows = std::max(rows, index + 1);
  }
  rows_of(op, rows, count, op.dims(0).size());
  need(op.out().shape.rank() == 1 && rows <= kMaxValues);
  std::vector<double> merged(rows, kOpen);
  for (int i = 0; i < count; ++i) {
    const Dims indices = op.ints(i);
    const std::vector<double> data = op.values(count + i);
    need(data.size() == indices.size());
    for (size_t k = 0; k < data.size(); ++k) merged[normal_axis(indices[k], rows)] = data[k];
  }
  op.out().values = std::move(merged);
}

void list_diff(const Op& op) {
  op.out(0).shape = op.out(1).shape = Shape::unknown(1);
  const Dims all = op.ints(0);
  const Dims dropped = op.ints(1);
  Dims kept;
  Dims positions;
  for (int i = 0; i < std::ssize(all); ++i) {
    if (std::count(dropped.begin(), dropped.end(), all[i]) > 0) continue;
    kept.push_back(all[i]);
    positions.push_back(i);
  }
  op.set_vector(kept, 0);
  op.set_vector(positions, 1);
}

}  // namespace

void add_indexing_rules(Rules& rules) {
  rules.add("StridedSlice", strided_slice);
  rules.add("StridedSliceGrad", spelled_by<0>);
  rules.add("Slice", slice);
  rules.add("Gather GatherV2 ResourceGather", gather);
  rules.add("GatherNd", gather_nd);
  rules.add("ScatterNd", spelled_by<2>);
  rules.add(
      "TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax "
      "TensorStridedSliceUpdate InplaceUpdate",
      like<0>);
  rules.add("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin",
            [](const Op& op) { rows_of(op, op.count(2), 0, op.dims(1).size()); });
  rules.add(
      "SegmentSum SegmentMean SegmentMax SegmentMin SparseSegmentSum SparseSegmentMean "
      "SparseSegmentSqrtN",
      [](const Op& op) { rows_of(op, kUnknown, 0, 1); });
  rules.add("DynamicStitch ParallelDynamicStitch", stitch);
  rules.add("ListDiff", list_diff);
  rules.add("OneHot", [](const Op& op) {
    Dims dims = op.dims(0);
    dims.insert(dims.begin() + normal_axis(op.number("axis", -1), dims.size() + 1), op.count(1));
    op.set(dims);
  });
  rules.add("Unique", [](const Op& op) {
    op.set({kUnknown}, 0);
    op.set(op.dims(0, 1), 1);
  });
  rules.add("Where", [](const Op& op) { op.set({kUnknown, op.in(0).shape.rank()}); });
  rules.add("TopKV2", [](const Op& op) {
    Dims dims = op.dims(0);
    dims[normal_axis(-1, dims.size())] = op.count(1);
    for (const int port : {0, 1}) op.set(dims, port);
  });
  rules.add("InTopK InTopKV2 LowerBound UpperBound", like<1>);
}

}  // namespace placelab::shapes
