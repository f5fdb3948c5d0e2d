// Which of TensorFlow's kernels refuse what. tests/parity/test_refusals.py runs the CPU's and
// XLA's. The GPU's are read from TensorFlow's source and messages.
#include "core/ops/refusals.h"

#include <algorithm>

#include "core/ops/families.h"

namespace placelab::records {
namespace {

using enum Refusal::Kernels;
using enum Refusal::When;

bool channels_first(const FlatGraph& /*graph*/, const FlatNode& node) {
  return node.attrs.get_or<std::string>("data_format", "").starts_with("NC");
}

// An attribute with a number for each axis. One that is missing has ones.
struct Window {
  Window(const FlatGraph& graph, const FlatNode& node, std::string_view attr)
      : space(node.attrs.get_or<Dims>(attr, {})) {
    if (space.size() < 4) space.assign(4, 1);
    const auto channels = channels_first(graph, node) ? space.begin() + 1 : space.end() - 1;
    batch = space[0];
    depth = *channels;
    space.erase(channels);
    space.erase(space.begin());
  }

  bool is_spatial() const {
    return std::any_of(space.begin(), space.end(), [](std::int64_t size) { return size != 1; });
  }

  std::int64_t batch;
  std::int64_t depth;
  Dims space;
};

bool pools_depth(const FlatGraph& graph, const FlatNode& node) {
  return Window(graph, node, "ksize").depth != 1;
}

// The gradient's filter is its second input, or its result.
template <bool OfFilter>
bool is_grouped(const FlatGraph& graph, const FlatNode& node) {
  if (node.inputs.size() != 3) return false;
  const Shape& image = OfFilter ? graph.type(node.inputs[0]).shape : node.outputs[0].shape;
  const Shape& filter = OfFilter ? node.outputs[0].shape : graph.type(node.inputs[1]).shape;
  return image.rank() == 4 && filter.rank() == 4 && filter[2] > 0 &&
         image[channels_first(graph, node) ? 1 : 3] > filter[2];
}

constexpr Refusal kChannelsFirst{
    kCpu, without_onednn, channels_first, "take channels first (NCHW)",
    "Use channels last (NHWC), or set TF_ENABLE_ONEDNN_OPTS=1 on an x86 CPU."};
constexpr std::string_view kUseOnednn =
    "Run it on a GPU or under XLA, or set TF_ENABLE_ONEDNN_OPTS=1 on an x86 CPU.";
constexpr Refusal kDilated{kCpu, without_onednn,
                           [](const FlatGraph& graph, const FlatNode& node) {
                             return Window(graph, node, "dilations").is_spatial();
                           },
                           "take a dilation rate above 1", kUseOnednn};
constexpr Refusal kGroupedInput{kCpu, without_onednn, is_grouped<false>, "take groups", kUseOnednn};
constexpr Refusal kGroupedFilter{kCpu, without_onednn, is_grouped<true>, "take groups", kUseOnednn};

bool has_unequal_strides(const FlatGraph& graph, const FlatNode& node) {
  const Dims strides = Window(graph, node, "strides").space;
  return strides[0] != strides[1];
}
constexpr Refusal kUnequalOnCpu{kCpu, without_onednn, has_unequal_strides,
                                "take two different strides",
                                "Make them equal, or use jit_compile=True."};
constexpr Refusal kUnequalOnGpu{kGpu, always, has_unequal_strides, kUnequalOnCpu.what,
                                kUnequalOnCpu.fix};
constexpr Refusal kOuterStrides{kCpu | kGpu | kXlaOnCpu | kXlaOnGpu, always,
                                [](const FlatGraph& graph, const FlatNode& node) {
                                  const Window strides(graph, node, "strides");
                                  return strides.batch != 1 || strides.depth != 1;
                                },
                                "stride over the batch or the channels",
                                "Make those strides 1, and slice instead."};

constexpr std::string_view kReduceInstead =
    "Reshape that axis into two, and use tf.reduce_max or tf.reduce_mean.";
constexpr Refusal kDepthOnGpu{kGpu, always, pools_depth, "pool over channels", kReduceInstead};
constexpr Refusal kDepthOnCpu{kCpu, without_onednn, pools_depth, "pool over channels",
                              kReduceInstead};
constexpr Refusal kDepthAnywhere{kCpu | kGpu, always, pools_depth, "pool over channels",
                                 kReduceInstead};
constexpr Refusal kUnevenDepth{
    kCpu, always,
    [](const FlatGraph& graph, const FlatNode& node) {
      const Window size(graph, node, "ksize");
      return size.depth != 1 &&
             (size.is_spatial() || size.depth != Window(graph, node, "strides").depth);
    },
    "pool over channels unless it does nothing else, with a stride of the window's size",
    kReduceInstead};
constexpr Refusal kOverBatch{kCpu | kGpu, always,
                             [](const FlatGraph& graph, const FlatNode& node) {
                               return Window(graph, node, "ksize").batch != 1 ||
                                      Window(graph, node, "strides").batch != 1;
                             },
                             "pool over the batch", kReduceInstead};
constexpr Refusal in_xla(Refusal refusal) {
  refusal.kernels = kXlaOnCpu | kXlaOnGpu;
  return refusal;
}
constexpr Refusal kDepthInXla = in_xla(kDepthAnywhere);
constexpr Refusal kOverBatchInXla = in_xla(kOverBatch);
constexpr Refusal kExplicitPadding{kXlaOnCpu | kXlaOnGpu, always,
                                   [](const FlatGraph& /*graph*/, const FlatNode& node) {
                                     return node.attrs.get_or<std::string>("padding", "") ==
                                            "EXPLICIT";
                                   },
                                   "take explicit padding", "Use tf.pad first, and then 'VALID'."};

constexpr Refusal unless_deterministic(int kernels,
                                       bool (*applies)(const FlatGraph&, const FlatNode&)) {
  return {kernels, deterministic, applies, "run while op determinism is on",
          "Put it under tf.device('CPU:0') and outside XLA, or leave op determinism off."};
}
bool any_attributes(const FlatGraph& /*graph*/, const FlatNode& /*node*/) { return true; }
constexpr Refusal kNotDeterministic = unless_deterministic(kGpu, any_attributes);
constexpr Refusal kNotDeterministicInXla = unless_deterministic(kXlaOnGpu, any_attributes);
constexpr Refusal kFrozenBatchNorm =
    unless_deterministic(kGpu, [](const FlatGraph& /*graph*/, const FlatNode& node) {
      return !node.attrs.get_or("is_training", true);
    });
constexpr Refusal kCounts =
    unless_deterministic(kGpu, [](const FlatGraph& /*graph*/, const FlatNode& node) {
      return !node.attrs.get_or("binary_output", false);
    });

}  // namespace

void add_refusals(Records& records) {
  records.add_refusal(
      "Conv2D Conv2DBackpropInput Conv2DBackpropFilter Conv3D Conv3DBackpropInputV2 "
      "Conv3DBackpropFilterV2 DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput "
      "DepthwiseConv2dNativeBackpropFilter MaxPool MaxPoolGrad AvgPool AvgPoolGrad MaxPool3D "
      "MaxPool3DGrad AvgPool3D AvgPool3DGrad",
      kChannelsFirst);
  records.add_refusal(
      "Conv2DBackpropInput Conv2DBackpropFilter Conv3D Conv3DBackpropInputV2 "
      "Conv3DBackpropFilterV2 DepthwiseConv2dNative",
      kDilated);
  records.add_refusal("Conv2DBackpropInput", kGroupedInput);
  records.add_refusal("Conv2DBackpropFilter", kGroupedFilter);
  for (const Refusal* unequal : {&kUnequalOnCpu, &kUnequalOnGpu})
    records.add_refusal(
        "DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput "
        "DepthwiseConv2dNativeBackpropFilter",
        *unequal);
  records.add_refusal("Conv2D Conv2DBackpropInput Conv2DBackpropFilter Conv3D", kOuterStrides);
  records.add_refusal("MaxPool AvgPool AvgPoolGrad", kDepthOnGpu);
  records.add_refusal("AvgPool AvgPoolGrad", kDepthOnCpu);
  records.add_refusal("MaxPoolGrad MaxPool3D MaxPool3DGrad AvgPool3D", kDepthAnywhere);
  records.add_refusal("MaxPool3DGrad", kDepthInXla);
  records.add_refusal("MaxPool", kUnevenDepth);
  records.add_refusal("MaxPool MaxPoolGrad AvgPool AvgPoolGrad", kOverBatch);
  records.add_refusal("MaxPoolGrad AvgPoolGrad", kOverBatchInXla);
  records.add_refusal("MaxPool MaxPoolGrad", kExplicitPadding);
  records.add_refusal(
      "AdjustContrastv2 CropAndResizeGradBoxes CropAndResizeGradImage Dilation2DBackpropFilter "
      "Dilation2DBackpropInput FakeQuantWithMinMaxVarsGradient "
      "FakeQuantWithMinMaxVarsPerChannelGradient MaxPoolGradWithArgmax ResizeNearestNeighborGrad "
      "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits SparseTensorDenseMatMul",
      kNotDeterministic);
  records.add_refusal("MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad", kNotDeterministicInXla);
  records.add_refusal("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3",
                      kFrozenBatchNorm);
  records.add_refusal("Bincount DenseBincount", kCounts);
}

}  // namespace placelab::records
