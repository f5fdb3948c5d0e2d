// Convolutions, pooling, normalisation and losses.
#include "core/ops/facts.h"

namespace placelab::shapes {
namespace {

int channel_axis(const Op& op, size_t rank) {
  need(op.text("data_format") != "NCHW_VECT_C");
  return normal_axis(op.text("data_format").starts_with("NC") ? 1 : -1, rank);
}

int image_rank(const Op& op) {
  return op.node.op.view().find("3D") != std::string_view::npos ? 5 : 4;
}

// Library scratch, such as cuDNN's reserve space, is not counted anywhere.
void no_scratch_from(const Op& op, int first) {
  for (int port = first; port < op.outputs(); ++port) op.set({0}, port);
}

// The first input, after a window has slid over it. `window` has a size for each spatial axis.
Dims slide(const Op& op, std::span<const std::int64_t> window,
           std::string_view rates = "dilations") {
  const int rank = image_rank(op);
  Dims dims = op.dims(0, rank);
  const Dims strides = op.node.attrs.get<Dims>("strides");
  const Dims dilations = op.node.attrs.get_or(rates, Dims(rank, 1));
  const std::string padding = op.text("padding");
  const Dims pads =
      padding == "EXPLICIT" ? op.node.attrs.get<Dims>("explicit_paddings") : Dims(2 * rank);
  need(strides.size() == dims.size() && dilations.size() == dims.size() &&
       pads.size() == 2 * dims.size());
  const int first = channel_axis(op, rank) == 1 ? 2 : 1;
  for (int axis = first; axis < first + rank - 2; ++axis) {
    const std::int64_t size = window[axis - first];
    const std::int64_t reach =
        padding == "SAME" ? 1 : plus(times(size > 0 ? size - 1 : kUnknown, dilations[axis]), 1);
    const std::int64_t padded = plus(dims[axis], plus(pads[2 * axis], pads[2 * axis + 1]));
    dims[axis] = reach < 0 || padded < reach || strides[axis] < 1
                     ? kUnknown
                     : (padded - reach) / strides[axis] + 1;
  }
  return dims;
}

void convolve(const Op& op) {
  const Dims filter = op.dims(1, image_rank(op));
  Dims dims = slide(op, filter);
  dims[channel_axis(op, dims.size())] =
      op.node.op.view().starts_with("Depthwise") ? times(filter[2], filter[3]) : filter.back();
  op.set(dims);
}

void extract_patches(const Op& op) {
  const Dims window = op.node.attrs.get<Dims>("ksizes");
  need(window.size() == 4);
  Dims dims = slide(op, std::span(window).subspan(1), "rates");
  dims[3] = times(dims[3], times(window[1], window[2]));
  op.set(dims);
}

void pool(const Op& op) {
  const Dims window = op.node.attrs.get<Dims>("ksize");
  const int channels = channel_axis(op, window.size());
  need(std::ssize(window) == image_rank(op) && window[channels] == 1);
  const Dims dims = slide(op, std::span(window).subspan(channels == 1 ? 2 : 1));
  for (int port = 0; port < op.outputs(); ++port) op.set(dims, port);
}

void depth_and_space(const Op& op) {
  Dims dims = op.dims(0, 4);
  const std::int64_t block = op.number("block_size");
  need(block > 0 && block < 1 << 30);
  const int channels = channel_axis(op, 4);
  for (int axis = 1; axis < 4; ++axis) {
    const std::int64_t factor = axis == channels ? block * block : block;
    const bool grows = (axis == channels) == (op.node.op == "SpaceToDepth");
    dims[axis] = grows || dims[axis] < 0 ? times(dims[axis], factor) : dims[axis] / factor;
  }
  op.set(dims);
}

void cross_entropy(const Op& op) {
  const Dims logits = op.dims(0, 2);
  // Dense labels and logits broadcast.
  const Dims labels = op.node.op.view().starts_with("Sparse") ? logits : op.dims(1, 2);
  const auto either = [&](int axis) { return logits[axis] == 1 ? labels[axis] : logits[axis]; };
  op.set({either(0)}, 0);
  op.set({either(0), either(1)}, 1);
}

}  // namespace

void add_network_rules(Rules& rules) {
  rules.add("Conv2D Conv3D DepthwiseConv2dNative", convolve);
  rules.add("ExtractImagePatches", extract_patches);
  rules.add("Dilation2D", [](const Op& op) { op.set(slide(op, op.dims(1, 3), "rates")); });
  rules.add("MaxPool AvgPool MaxPool3D AvgPool3D MaxPoolWithArgmax", pool);
  rules.add(
      "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput AvgPoolGrad "
      "AvgPool3DGrad",
      [](const Op& op) {
        op.out().shape = refined(Shape::unknown(image_rank(op)), op.spelled(0));
      });
  rules.add("Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter",
            [](const Op& op) {
              op.out().shape = refined(Shape::unknown(image_rank(op)), op.spelled(1));
            });
  rules.add(
      "BiasAdd BiasAddV1 Softmax LogSoftmax LRN LRNGrad MaxPoolGradV2 MaxPoolGradWithArgmax "
      "Dilation2DBackpropInput MaxPoolGrad MaxPool3DGrad",
      like<0>);
  rules.add("BiasAddGrad",
            [](const Op& op) { op.set({op.dims(0)[channel_axis(op, op.dims(0).size())]}); });
  rules.add("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", [](const Op& op) {
    like<0>(op);
    for (int port = 1; port < 5; ++port) op.out(port).shape = op.in(1).shape;
    no_scratch_from(op, 5);
  });
  rules.add("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", [](const Op& op) {
    op.out().shape = refined(op.in(0).shape, op.in(1).shape);
    for (const int port : {1, 2}) op.out(port).shape = op.in(2).shape;
    no_scratch_from(op, 3);
  });
  rules.add("DepthToSpace SpaceToDepth", depth_and_space);
  rules.add("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", cross_entropy);
  rules.add("Multinomial StatelessMultinomial",
            [](const Op& op) { op.set({op.dims(0, 2)[0], op.scalar(1)}); });
  rules.add("CudnnRNN CudnnRNNV2 CudnnRNNV3", [](const Op& op) {
    const Dims input = op.dims(0, 3);
    op.set({input[0], input[1],
            times(op.dims(1, 3)[2], op.text("direction") == "bidirectional" ? 2 : 1)});
    op.out(1).shape = op.in(1).shape;
    op.out(2).shape = op.text("rnn_mode") == "lstm" ? op.in(1).shape : Shape();
    no_scratch_from(op, 3);
  });
  rules.add("CudnnRNNBackprop CudnnRNNBackpropV2 CudnnRNNBackpropV3", [](const Op& op) {
    for (int port = 0; port < 4; ++port) op.out(port).shape = op.in(port).shape;
  });
  rules.add("BlockLSTM BlockLSTMV2", [](const Op& op) {
    for (int port = 0; port < op.outputs(); ++port)
      op.set({op.dims(1, 3)[0], op.dims(1, 3)[1], op.dims(2, 2)[1]}, port);
  });
  rules.add(
      "LogUniformCandidateSampler UniformCandidateSampler FixedUnigramCandidateSampler "
      "LearnedUnigramCandidateSampler AllCandidateSampler",
      [](const Op& op) {
        for (const int port : {0, 2}) op.set({op.number("num_sampled")}, port);
        op.out(1).shape = op.in(0).shape;
      });
  rules.add("Dilation2DBackpropFilter", like<1>);
  rules.add("L2Loss", scalars);
}

}  // namespace placelab::shapes
