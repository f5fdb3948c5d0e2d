// The ops of tf.image. Images are [batch, height, width, channels].
#include "core/ops/facts.h"

namespace placelab::shapes {
namespace {

// The input at `Size` has the new height and width.
template <int Size>
void resize(const Op& op) {
  const Dims dims = op.dims(0, 4);
  const Shape size = refined(Shape::unknown(2), op.spelled(Size));
  op.set({dims[0], size[0], size[1], dims[3]});
}

// Zero stands for as many as the file has.
std::int64_t channels(const Op& op) {
  return op.number("channels") > 0 ? op.number("channels") : kUnknown;
}

// Only padding makes the number of boxes that are kept independent of the boxes.
void suppress(const Op& op) {
  for (int port = 0; port < op.outputs(); ++port) {
    const bool count = port > 0 && port == op.outputs() - 1;
    op.set(count ? Dims() : Dims{op.flag("pad_to_max_output_size") ? op.count(2) : kUnknown}, port);
  }
}

void suppress_by_class(const Op& op) {
  const Dims scores = op.dims(1, 3);
  const std::int64_t kept =
      op.flag("pad_per_class") ? std::min(op.count(3), times(op.count(2), scores[2])) : op.count(3);
  op.set({scores[0], kept, 4});
  for (const int port : {1, 2}) op.set({scores[0], kept}, port);
  op.set({scores[0]}, 3);
}

}  // namespace

void add_image_rules(Rules& rules) {
  rules.add(
      "ResizeBilinear ResizeBicubic ResizeNearestNeighbor ResizeArea ResizeNearestNeighborGrad "
      "ScaleAndTranslate ExtractGlimpse ExtractGlimpseV2",
      resize<1>);
  rules.add("ImageProjectiveTransformV2 ImageProjectiveTransformV3", resize<2>);
  rules.add("ResizeBilinearGrad ResizeBicubicGrad ScaleAndTranslateGrad", like<1>);
  rules.add(
      "AdjustContrast AdjustContrastv2 AdjustHue AdjustSaturation RGBToHSV HSVToRGB "
      "DrawBoundingBoxes DrawBoundingBoxesV2",
      like<0>);
  rules.add("CropAndResize", [](const Op& op) {
    const Shape size = refined(Shape::unknown(2), op.spelled(3));
    op.set({op.dims(1, 2)[0], size[0], size[1], op.dims(0, 4)[3]});
  });
  rules.add("CropAndResizeGradImage", spelled_by<3>);
  rules.add("CropAndResizeGradBoxes", like<2>);

  rules.add("DecodeJpeg DecodePng DecodeBmp DecodeJxl",
            [](const Op& op) { op.set({kUnknown, kUnknown, channels(op)}); });
  rules.add("DecodeGif", [](const Op& op) { op.set({kUnknown, kUnknown, kUnknown, 3}); });
  rules.add("DecodeWebP",
            [](const Op& op) { op.set({kUnknown, kUnknown, kUnknown, channels(op)}); });
  rules.add("DecodeImage", [](const Op& op) {
    if (!op.flag("expand_animations")) op.set({kUnknown, kUnknown, channels(op)});
  });
  rules.add("DecodeAndCropJpeg", [](const Op& op) {
    const Shape window = refined(Shape::unknown(4), op.spelled(1));
    need(op.number("ratio", 1) == 1);
    op.set({window[2], window[3], channels(op)});
  });
  rules.add("EncodeJpeg EncodeJpegVariableQuality", scalars);
  rules.add("EncodePng", without_last<3>);
  rules.add("ExtractJpegShape", [](const Op& op) { op.set({3}); });

  rules.add(
      "NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 "
      "NonMaxSuppressionV5 NonMaxSuppressionWithOverlaps",
      suppress);
  rules.add("CombinedNonMaxSuppression", suppress_by_class);
  rules.add("GenerateBoundingBoxProposals", [](const Op& op) {
    op.set({op.dims(0, 4)[0], op.number("post_nms_topn"), 4});
    op.set({op.dims(0, 4)[0], op.number("post_nms_topn")}, 1);
  });
  rules.add(
      "SampleDistortedBoundingBox SampleDistortedBoundingBoxV2 StatelessSampleDistortedBoundingBox",
      [](const Op& op) {
        for (const int port : {0, 1}) op.set({3}, port);
        op.set({1, 1, 4}, 2);
      });
}

}  // namespace placelab::shapes
