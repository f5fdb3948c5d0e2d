#include "bench/sweeps/workloads.h"

#include <cmath>

#include "scenarios/harness/graphs.h"

namespace placelab::bench {
namespace {

using scenarios::sample;
using scenarios::sample_at;
using std::int64_t;

Feed fed(GraphBuilder& g, DType dtype, const Shape& shape, int seed = 0) {
  return {g.placeholder(dtype, shape), sample(dtype, shape, seed)};
}

DType dtype_named(const std::string& name) { return parse_dtype(name).value_or(DType::invalid); }
double same(int64_t i) { return sample_at(i); }
double squared(int64_t i) { return sample_at(i) * sample_at(i); }

Workload square_root(GraphBuilder& g, const std::string& dtype, int64_t size) {
  const Feed x = fed(g, dtype_named(dtype), {size});
  return {g.sqrt(x.tensor), {x}, {}, [](int64_t i) { return std::sqrt(sample_at(i)); }};
}

Workload product(GraphBuilder& g, const std::string& dtype, int64_t size) {
  const Feed a = fed(g, dtype_named(dtype), {size, size}, 1);
  const Feed b = fed(g, dtype_named(dtype), {size, size}, 2);
  return {g.matmul(a.tensor, b.tensor), {a, b}, {}, [size](int64_t i) {
            double sum = 0;
            for (int64_t k = 0; k < size; ++k)
              sum += sample_at(i / size * size + k, 1) * sample_at(k * size + i % size, 2);
            return sum;
          }};
}

Workload convolution(GraphBuilder& g, const std::string& window, int64_t side, int64_t channels) {
  const int64_t size = window == "3×3" ? 3 : 1;
  const Shape images = {1, side, side, channels};
  const Shape filter = {size, size, channels, channels};
  const Feed x = fed(g, DType::float32, images);
  return {scenarios::convolve(g, x.tensor, g.constant(sample(DType::float32, filter, 1))),
          {x},
          {},
          [=](int64_t i) { return scenarios::convolved_at(images, filter, i); }};
}

Workload scatter(GraphBuilder& g, const std::string& form, int64_t size) {
  const Feed x = fed(g, DType::float32, {size, size});
  const Output copy = form == "one op" ? scenarios::copy_all_rows(g, x.tensor)
                                       : scenarios::copy_row_by_row(g, x.tensor);
  return {copy, {x}, {}, same, {.loop_trips = static_cast<int>(size)}};
}

Workload conditional(GraphBuilder& g, const std::string& branch, int64_t size) {
  const bool use_gpu = branch == "GPU branch";
  const Feed p = {g.placeholder(DType::boolean, {}), Tensor::scalar(use_gpu)};
  const Feed x = fed(g, DType::float32, {size});
  return {scenarios::square_on_either(g, p.tensor, x.tensor),
          {x},
          {p},
          squared,
          {.branch = use_gpu ? 0 : 1}};
}

Workload feeding(GraphBuilder& g, const std::string& /*variant*/, int64_t size) {
  const Feed x = fed(g, DType::float32, {size});
  return {g.square(x.tensor), {x}, {}, squared};
}

Workload copying(GraphBuilder& g, const std::string& /*variant*/, int64_t bytes) {
  const Feed x = fed(g, DType::float32, {bytes / 4});
  return {g.identity(x.tensor), {x}, {}, same};
}

// The mean of a product, negated a hundred times: work for a GPU, and then work for a CPU.
Workload mixed(GraphBuilder& g, int64_t size) {
  Workload workload = product(g, "float32", size);
  workload.fetch = g.mean(workload.fetch);
  for (int i = 0; i < 100; ++i) workload.fetch = g.neg(workload.fetch);
  workload.expected = [size](int64_t) {
    double sum = 0;
    for (int64_t k = 0; k < size; ++k) {
      double column = 0;
      double row = 0;
      for (int64_t i = 0; i < size; ++i) {
        column += sample_at(i * size + k, 1);
        row += sample_at(k * size + i, 2);
      }
      sum += column * row;
    }
    return sum / static_cast<double>(size * size);
  };
  return workload;
}

Workload for_policies(GraphBuilder& g, const std::string& variant, int64_t size) {
  if (variant == "square root") return square_root(g, "float32", size * size);
  if (variant == "product") return product(g, "float32", size);
  return variant == "scatter loop" ? scatter(g, "loop", size) : mixed(g, size);
}

std::vector<int64_t> powers(int64_t first, int64_t last, int64_t factor) {
  std::vector<int64_t> sizes;
  for (int64_t size = first; size <= last; size *= factor) sizes.push_back(size);
  return sizes;
}

}  // namespace

std::vector<Sweep> sweeps(bool full) {
  const std::vector<std::string> floats = {"float32", "float16", "float64"};
  const std::vector<Mode> both = {{"data on the GPU", true, false}, {"with copies", false, true}};
  const int64_t step = full ? 2 : 4;
  return {
      {"sqrt", "Square root",
       "One elementwise op. It does so little for each byte that copies decide the matter.",
       "elements", floats, both, powers(1, 1 << 26, step), square_root},
      {"matmul", "Matrix product",
       "Two n×n matrices. TF32 is off; TensorFlow turns it on from Ampere on, so its float32 "
       "products on an A100 or H100 are faster than these. Times for float64 are extrapolated.",
       "n", floats, both, powers(8, full ? 4096 : 2048, 2), product},
      {"conv_size",
       "Convolution, by the image's size",
       "One float32 image with 64 channels in and out. The filter stays on the device.",
       "side of the image",
       {"3×3", "1×1"},
       both,
       powers(2, full ? 512 : 256, 2),
       [](GraphBuilder& g, const std::string& window, int64_t side) {
         return convolution(g, window, side, 64);
       }},
      {"conv_channels",
       "Convolution, by its channels",
       "One 28×28 float32 image, with as many channels out as in. The filter stays on the device.",
       "channels",
       {"3×3", "1×1"},
       both,
       powers(2, full ? 1024 : 512, 2),
       [](GraphBuilder& g, const std::string& window, int64_t channels) {
         return convolution(g, window, 28, channels);
       }},
      {"scatter",
       "The scatter loop, against one op",
       "An n×n float32 matrix is copied into zeros with a TensorScatterUpdate for each row, or "
       "with one for all.",
       "n",
       {"loop", "one op"},
       both,
       full ? std::vector<int64_t>{10, 20, 50, 100, 200, 500, 1000, 2000, 4000}
            : std::vector<int64_t>{10, 30, 100, 300, 1000, 3000},
       scatter},
      {"cond",
       "A branch that picks the device",
       "square(x) in a cond. The branches meet on the GPU, so the CPU branch's result travels "
       "there too. The CPU "
       "line is the same graph with no GPU at all.",
       "elements",
       {"GPU branch", "CPU branch"},
       both,
       powers(1, 1 << 24, step * step),
       conditional},
      {"feeds",
       "Feeds",
       "square(x), with the result left on the GPU, so that only the feed differs.",
       "elements",
       {"float32"},
       {{"fed from the GPU", true, false}, {"fed from the host", false, false}},
       powers(1, 1 << 24, step * step),
       feeding},
      {"copies",
       "Copies",
       "One tensor between ordinary host memory and the GPU, by way of pinned chunks.",
       "bytes",
       {"float32"},
       {{"to the GPU", false, false}, {"from the GPU", true, true}},
       powers(4, 1 << 28, step),
       copying,
       Compares::gpus},
      {"policies",
       "The policies, side by side",
       "Each step takes n×n float32 matrices from the host and returns its result there. The "
       "tensorflow policy "
       "puts everything on the GPU. The cost policy takes the better device, or splits the work "
       "between the two. "
       "Where it keeps all on the CPU, its line hides the black one.",
       "n",
       {"square root", "product", "product, then tiny ops", "scatter loop"},
       {{"", false, true}},
       powers(8, full ? 2048 : 1024, 2),
       for_policies,
       Compares::policies},
  };
}

void check_answer(const Workload& workload, const Tensor& result) {
  if (result.type() != workload.fetch.type()) {
    throw Error(ErrorCode::internal, "the result is {}, not {}", result.type(),
                workload.fetch.type());
  }
  const Tensor host = result.to_host();
  const double tolerance = host.dtype() == DType::float16   ? 1e-3
                           : host.dtype() == DType::float32 ? 1e-5
                                                            : 1e-12;
  const int64_t samples = std::min<int64_t>(host.size(), 1021);
  for (int64_t k = 0; k < samples; ++k) {
    const int64_t i = samples == 1 ? 0 : k * (host.size() - 1) / (samples - 1);
    const double found =
        visit_dtype(host.dtype(), [&]<class T>(T) { return convert<double>(host.values<T>()[i]); });
    const double expected = workload.expected(i);
    if (!(std::abs(found - expected) <= tolerance * std::abs(expected))) {
      throw Error(ErrorCode::internal, "element {} is {}, not {}", i, found, expected);
    }
  }
}

}  // namespace placelab::bench
