// Convolutions, pooling and batch normalisation. They work with the channels last.
#include "core/ops/shape_math.h"
#include "kernels/compose.h"
#include "kernels/layer.h"
#include "kernels/registry.h"

namespace placelab {
namespace {

// A node's attributes, by axis of [batch, rows, columns, channels].
class Geometry {
 public:
  explicit Geometry(const Attrs& attrs)
      : channels_first_(attrs.get_or<std::string>("data_format", "NHWC") == "NCHW"),
        padding_(attrs.get_or<std::string>("padding", "")),
        strides_(by_axis(attrs, "strides", 1)),
        sizes_(by_axis(attrs, "ksize", 1)),
        dilations_(by_axis(attrs, "dilations", 1)),
        pads_(padding_ == "EXPLICIT" ? by_axis(attrs, "explicit_paddings", 2) : Dims(8)) {
    if (padding_ != "SAME" && padding_ != "VALID" && padding_ != "EXPLICIT")
      reject("the padding must be SAME, VALID or EXPLICIT, not '{}'", padding_);
  }

  Tensor with_channels_last(Backend& device, const Tensor& x) const {
    require_rank(x.shape(), 4, "the input");
    return channels_first_ ? transposed(device, x, {0, 2, 3, 1}) : x;
  }
  Tensor as_given(Backend& device, const Tensor& y) const {
    return channels_first_ ? transposed(device, y, {0, 3, 1, 2}) : y;
  }

  Sliding slide(const Shape& x) const { return slide(x, sizes_[1], sizes_[2]); }
  Sliding slide(const Shape& x, std::int64_t rows, std::int64_t columns) const {
    for (const int axis : {0, 3}) {
      if (strides_[axis] != 1 || sizes_[axis] != 1 || dilations_[axis] != 1 ||
          pads_[2 * axis] + pads_[2 * axis + 1] != 0)
        throw Error(ErrorCode::unimplemented, "a window can slide only over rows and columns");
    }
    return {x[0], x[3], x[3], 1, along(1, x[1], rows), along(2, x[2], columns)};
  }

 private:
  Dims by_axis(const Attrs& attrs, std::string_view name, size_t each) const {
    Dims values = attrs.get_or(name, Dims(4, 1));
    const std::int64_t least = each == 1 ? 1 : 0;
    if (values.size() != 4 * each || std::any_of(values.begin(), values.end(), [&](auto value) {
          return value < least || value > INT32_MAX;
        }))
      reject("'{}' must be {} numbers of at least {}, not [{}]", name, 4 * each, least,
             join(values));
    if (channels_first_)
      std::rotate(&values[each], &values[2 * each], values.data() + values.size());
    return values;
  }

  Sliding::Axis along(int index, std::int64_t in, std::int64_t size) const {
    if (size < 1 || size > INT32_MAX) reject("a window cannot have a size of {}", size);
    Sliding::Axis axis{in, 0, size, strides_[index], dilations_[index], pads_[2 * index]};
    const std::int64_t reach = (size - 1) * axis.dilation + 1;
    if (padding_ == "SAME") {
      axis.out = (in + axis.stride - 1) / axis.stride;
      axis.before = axis.after() / 2;
    } else {
      axis.out = (in + axis.before + pads_[2 * index + 1] - reach + axis.stride) / axis.stride;
    }
    if (axis.out < 0) reject("a window that spans {} does not fit an axis of {}", reach, in);
    return axis;
  }

  bool channels_first_;
  std::string padding_;
  Dims strides_;
  Dims sizes_;
  Dims dilations_;
  Dims pads_;
};

Shape output_shape(const Sliding& s) { return {s.batch, s.rows.out, s.columns.out, s.features}; }

// The CPU has no arithmetic in float16.
Tensor computable(Backend& device, const Tensor& x) {
  return x.dtype() == DType::float16 && x.on_host() ? converted(device, x, DType::float32) : x;
}

Kernel convolution(const Node& node, const NodeState& state) {
  return [geometry = Geometry(node.attrs), depthwise = node.op.is_named("DepthwiseConv2dNative"),
          layer = std::make_shared<Layer>(node, state)](const Call& call) {
    Backend& device = backend(call);
    const Tensor x = geometry.with_channels_last(device, computable(device, call.input(0)));
    const Shape& given = call.input(1).shape();
    require_rank(given, 4, "the filter");
    Sliding s = geometry.slide(x.shape(), given[0], given[1]);
    const std::int64_t depth = depthwise ? 1 : given[2];
    s.features = depthwise ? given[2] * given[3] : given[3];
    s.groups = depth > 0 ? s.channels / depth : 0;
    if (s.groups == 0 || (depthwise ? given[2] : s.groups * depth) != s.channels ||
        s.features % s.groups != 0)
      reject("a filter of shape {} does not fit an input with {} channels", given, s.channels);
    const Tensor filter =
        reshaped(computable(device, call.input(1)), {given[0], given[1], depth, s.features});
    const Tensor y = layer->apply(call, s, x, filter, output_shape(s));
    call.output() = converted(device, geometry.as_given(device, y), call.input(0).dtype());
  };
}

template <bool Mean>
Kernel pooling(const Node& node, const NodeState& /*state*/) {
  return [geometry = Geometry(node.attrs)](const Call& call) {
    Backend& device = backend(call);
    const Tensor x = geometry.with_channels_last(device, computable(device, call.input(0)));
    const Sliding s = geometry.slide(x.shape());
    Tensor y = Tensor::allocate(x.dtype(), output_shape(s), device.memory());
    if (y.size() > 0) {
      for (const Sliding::Axis& axis : {s.rows, s.columns}) {
        if (axis.in == 0 || axis.dilation > 1 || std::max(axis.before, axis.after()) >= axis.size)
          reject("some window would hold nothing but padding");
      }
      device.pool(s, Mean, x, y);
    }
    call.output() = converted(device, geometry.as_given(device, y), call.input(0).dtype());
  };
}

// `values` in a shape that broadcasts along the channels of `x`.
Tensor by_channel(const Tensor& values, const Shape& x, bool channels_first) {
  if (x.rank() < 2) reject("the input must have a rank of at least two, not {}", x);
  const int axis = channels_first ? 1 : x.rank() - 1;
  if (values.shape() != Shape{x[axis]})
    reject("{} does not fit the {} channels of {}", values.type(), x[axis], x);
  Dims dims(x.rank() - axis, 1);
  dims[0] = x[axis];
  return reshaped(values, Shape(dims));
}

bool has_channels_first(const Node& node) {
  return node.attrs.get_or<std::string>("data_format", "").starts_with("NC");
}

Kernel bias_add(const Node& node, const NodeState& /*state*/) {
  return [first = has_channels_first(node)](const Call& call) {
    const Tensor& x = call.input(0);
    call.output() =
        combined(backend(call), "AddV2", x, by_channel(call.input(1), x.shape(), first));
  };
}

// For inference alone, where the other outputs only repeat the statistics.
Kernel batch_norm(const Node& node, const NodeState& /*state*/) {
  if (node.attrs.get_or("is_training", true))
    throw Error(ErrorCode::unimplemented, "node '{}': {} runs only for inference", node.name,
                node.op);
  return [first = has_channels_first(node),
          epsilon = node.attrs.get_or("epsilon", 1e-4)](const Call& call) {
    Backend& device = backend(call);
    const Tensor& x = call.input(0);
    const auto input = [&](int port) { return by_channel(call.input(port), x.shape(), first); };
    const Tensor spread =
        combined(device, "AddV2", input(4), scalar_on(device, DType::float32, epsilon));
    Tensor y = combined(device, "Sub", converted(device, x, DType::float32), input(3));
    combine_into(device, "Mul", y,
                 combined(device, "Mul", mapped(device, "Rsqrt", spread), input(1)));
    combine_into(device, "AddV2", y, input(2));
    call.output() = converted(device, y, x.dtype());
    call.output(1) = call.output(3) = call.input(3);
    call.output(2) = call.output(4) = call.input(4);
    call.output(5) = scalar_on(device, DType::float32, 0);
  };
}

}  // namespace

void add_network_kernels(KernelRegistry& registry) {
  for (const auto* op : {"Conv2D", "DepthwiseConv2dNative"})
    OpKernels(registry, op, "T", convolution).cpu(kFloats).gpu(kFloats);
  OpKernels(registry, "MaxPool", "T", pooling<false>).cpu(kFloats).gpu(kFloats);
  OpKernels(registry, "AvgPool", "T", pooling<true>).cpu(kFloats).gpu(kFloats);
  OpKernels(registry, "BiasAdd", "T", bias_add).cpu(kNumbers).gpu(kFloats).gpu({DType::int32});
  const DTypes narrow = {DType::float16, DType::float32};
  OpKernels(registry, "FusedBatchNormV3", "T", batch_norm)
      .where("U", DType::float32)
      .cpu(narrow)
      .gpu(narrow);
}

}  // namespace placelab
