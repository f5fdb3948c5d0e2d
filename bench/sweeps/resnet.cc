// Each filter is an outer product of two vectors. That takes the runtime as long as any other
// would, and lets float64 check an image in a hundredth of the work.
#include "bench/sweeps/resnet.h"

#include <bit>
#include <map>

#include "core/passes/passes.h"
#include "scenarios/harness/graphs.h"

namespace placelab::bench {
namespace {

using scenarios::sample;
using scenarios::sample_at;
using std::int64_t;

constexpr int64_t kImageSide = 224;
constexpr int64_t kClasses = 1000;

// This keeps the values near 1, and is exact in float32.
double weight_of_channel(int64_t channel, int64_t inputs) {
  return sample_at(channel, 1) /
         static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(inputs)));
}
double weight_of_feature(int64_t feature) { return sample_at(feature, 2); }

template <class Net, class Images>
Images resnet_layers(Net net, Images x) {
  x = net.pool(net.relu(net.layer(x, 7, 2, 64)));
  for (const auto& [width, blocks] : {std::pair(64, 3), {128, 4}, {256, 6}, {512, 3}}) {
    for (int block = 0; block < blocks; ++block) {
      const int stride = block == 0 && width > 64 ? 2 : 1;
      const Images shortcut = block == 0 ? net.layer(x, 1, stride, 4 * width) : x;
      x = net.relu(net.layer(net.relu(net.layer(x, 1, stride, width)), 3, 1, width));
      x = net.relu(net.add(net.layer(x, 1, 1, 4 * width), shortcut));
    }
  }
  return net.layer(net.mean(x), 1, 1, kClasses);
}

struct GraphNet {
  GraphBuilder& g;

  Output layer(const Output& x, int64_t size, int64_t stride, int64_t features) const {
    const int64_t channels = x.type().shape[3];
    Tensor filter = Tensor::allocate(DType::float32, {size, size, channels, features});
    for (int64_t i = 0; float& weight : filter.mutable_values<float>()) {
      weight =
          static_cast<float>(weight_of_channel(i / features % channels, size * size * channels) *
                             weight_of_feature(i % features));
      ++i;
    }
    return g.add(scenarios::convolve(g, x, g.constant(filter), stride),
                 g.constant(sample(DType::float32, {features}, 3)));
  }
  Output pool(const Output& x) const {
    using Dims = std::vector<int64_t>;
    return g.apply_with("MaxPool", {x},
                        {{"ksize", Dims{1, 3, 3, 1}},
                         {"strides", Dims{1, 2, 2, 1}},
                         {"padding", std::string("SAME")}})[0];
  }
  Output relu(const Output& x) const { return g.relu(x); }
  Output add(const Output& x, const Output& y) const { return g.add(x, y); }
  Output mean(const Output& x) const { return g.mean(x, {{1, 2}}, true); }
};

struct ExactImage {
  ExactImage(int64_t side, int64_t channels)
      : side(side), channels(channels), values(side * side * channels) {}

  // Calls `visit` with each pixel of a result with SAME padding, and each pixel in its window.
  void slide(int64_t size, int64_t stride, const auto& visit) const {
    const int64_t out = side / stride;
    const int64_t before = std::max<int64_t>(size - stride, 0) / 2;
    for (int64_t pixel = 0; pixel < out * out; ++pixel) {
      for (int64_t tap = 0; tap < size * size; ++tap) {
        const int64_t row = pixel / out * stride + tap / size - before;
        const int64_t column = pixel % out * stride + tap % size - before;
        if (std::min(row, column) >= 0 && std::max(row, column) < side)
          visit(pixel, row * side + column);
      }
    }
  }

  int64_t side;
  int64_t channels;
  std::vector<double> values;
};

struct ExactNet {
  static ExactImage layer(const ExactImage& x, int64_t size, int64_t stride, int64_t features) {
    ExactImage flat(x.side, 1);
    for (int64_t i = 0; i < std::ssize(x.values); ++i)
      flat.values[i / x.channels] +=
          x.values[i] * weight_of_channel(i % x.channels, size * size * x.channels);
    ExactImage sums(x.side / stride, 1);
    x.slide(size, stride, [&](int64_t to, int64_t from) { sums.values[to] += flat.values[from]; });
    ExactImage y(sums.side, features);
    for (int64_t i = 0; i < std::ssize(y.values); ++i)
      y.values[i] =
          sums.values[i / features] * weight_of_feature(i % features) + sample_at(i % features, 3);
    return y;
  }
  static ExactImage pool(const ExactImage& x) {
    ExactImage y(x.side / 2, x.channels);
    x.slide(3, 2, [&](int64_t to, int64_t from) {
      for (int64_t k = 0; k < x.channels; ++k)
        y.values[to * x.channels + k] =
            std::max(y.values[to * x.channels + k], x.values[from * x.channels + k]);
    });
    return y;
  }
  // Every value is positive.
  static ExactImage relu(ExactImage x) { return x; }
  static ExactImage add(ExactImage x, const ExactImage& y) {
    std::ranges::transform(x.values, y.values, x.values.begin(), std::plus<>());
    return x;
  }
  static ExactImage mean(const ExactImage& x) {
    ExactImage y(1, x.channels);
    for (int64_t i = 0; i < std::ssize(x.values); ++i)
      y.values[i % x.channels] += x.values[i] / static_cast<double>(x.side * x.side);
    return y;
  }
};

double exact_logit(int64_t index) {
  static std::map<int64_t, std::vector<double>> by_image;
  std::vector<double>& logits = by_image[index / kClasses];
  if (logits.empty()) {
    ExactImage image(kImageSide, 3);
    for (int64_t i = index / kClasses * std::ssize(image.values); double& value : image.values)
      value = sample_at(i++);
    logits = resnet_layers(ExactNet(), image).values;
  }
  return logits[index % kClasses];
}

}  // namespace

Workload resnet50(GraphBuilder& g, int64_t batch) {
  const Shape shape = {batch, kImageSide, kImageSide, 3};
  GraphBuilder written;
  const Output images = written.placeholder(DType::float32, shape);
  const Output logits = resnet_layers(GraphNet{written}, images);
  serving::Program program = serving::plan_memory(serving::fold_layers(
      {std::move(written.shared()->graph), {images.endpoint(), logits.endpoint()}}));
  const std::shared_ptr<const Graph> graph(g.shared(),
                                           &(g.shared()->graph = std::move(program.graph)));
  return {Output(graph, program.roots[1]),
          {{Output(graph, program.roots[0]), sample(DType::float32, shape)}},
          {},
          exact_logit};
}

}  // namespace placelab::bench
