// Times whole steps on a card beside bare cuBLAS, a copy within the card and, if installed,
// PyTorch. Each side queues its work and waits for it, and the sides take turns.
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <random>

#include "bench/sweeps/timer.h"
#include "core/runtime/device.h"
#include "placelab.h"
#include "scenarios/harness/result_file.h"

namespace placelab::bench {
namespace {

using scenarios::Json;

constexpr int kRounds = 9;
constexpr int kChain = 1000;
constexpr int kSkipped = 77;

// Prints the median time of the same chain as ours, in microseconds.
constexpr const char* kPyTorchChain = R"(python3 -c '
import statistics, timeit, torch
x = torch.rand(16, device="cuda")
def step():
    y = x
    for _ in range(1000):
        y = torch.neg(y)
    torch.cuda.synchronize()
    return y
assert torch.equal(step(), x)
print(1e5 * statistics.median(timeit.repeat(step, number=10, repeat=9)))
' 2>/dev/null)";

void check(int status) {
  if (status != 0) throw Error(ErrorCode::internal, "a CUDA call failed with status {}", status);
}

double once_us(const std::function<void()>& step) { return time_us(step, {1, 0.03}).front(); }

class Bench {
 public:
  Bench() : devices_(local_devices({.cuda_gpus = 1})) {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    check(cublasCreate(&blas_));
    check(cublasSetStream(blas_, stream_));
  }

  void matmul(int n) {
    GraphBuilder g;
    const Output x = g.placeholder(DType::float32, {n, n});
    const Tensor a = random({n, n});
    Tensor c = random({n, n});
    const float one = 1;
    const float zero = 0;
    compare("matmul", n, "cuBLAS", g, g.matmul(x, x), {x, a}, [&] {
      check(cublasSgemm(blas_, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a.data<float>(), n,
                        a.data<float>(), n, &zero, c.data<float>(), n));
      check(cudaStreamSynchronize(stream_));
    });
    require_near(last_, c.to_doubles(), 1e-5 * n);
  }

  void sqrt(std::int64_t size) {
    GraphBuilder g;
    const Output x = g.placeholder(DType::float32, {size});
    const Tensor a = random({size});
    Tensor copy = random({size});
    compare("sqrt", size, "a copy", g, g.sqrt(x), {x, a}, [&] {
      check(cudaMemcpyAsync(copy.data(), a.data(), a.bytes(), cudaMemcpyDeviceToDevice, stream_));
      check(cudaStreamSynchronize(stream_));
    });
    std::vector<double> roots = copy.to_doubles();
    for (double& value : roots) value = std::sqrt(value);
    require_near(last_, roots, 1e-7);
  }

  void chain() {
    GraphBuilder g;
    const Output x = g.placeholder(DType::float32, {16});
    Output y = x;
    for (int i = 0; i < kChain; ++i) y = g.neg(y);
    Session session(g, devices_);
    const Feeds feeds = {{x, random({16})}};
    const auto step = [&] { last_ = session.eval(y, feeds, {.fetch_to_host = false}); };
    step();
    require_near(last_, feeds[0].value.to_doubles(), 0);
    const double ours = median(time_us(step, {kRounds, 0.05}));
    double theirs = 0;
    // NOLINTBEGIN(bugprone-command-processor,*-string-to-number-conversion): both texts are ours.
    std::FILE* python = popen(kPyTorchChain, "r");
    const bool timed = python != nullptr && std::fscanf(python, "%lf", &theirs) == 1;
    // NOLINTEND(bugprone-command-processor,*-string-to-number-conversion)
    if (python != nullptr) pclose(python);
    if (timed) return report("chain", kChain, "PyTorch", ours, theirs);
    fmt::print("chain: {:.0f} µs. Not compared: python3 has no PyTorch with CUDA.\n", ours);
  }

  Json sweep() const {
    return {{"name", "gpu_peers"},
            {"title", "Beside other GPU libraries"},
            {"note", "Whole steps in float32, with the data on the card."},
            {"x_label", "rows, elements or ops"},
            {"points", points_}};
  }

 private:
  Tensor random(const Shape& shape) {
    Tensor tensor = Tensor::allocate(DType::float32, shape);
    for (float& value : tensor.mutable_values<float>())
      value = std::generate_canonical<float, 24>(random_);
    tensor = tensor.to(devices_[1].memory());
    devices_[1].synchronize();
    return tensor;
  }

  static void require_near(const Tensor& found, const std::vector<double>& wanted, double slack) {
    const std::vector<double> values = found.to_doubles();
    if (!std::equal(values.begin(), values.end(), wanted.begin(), wanted.end(),
                    [&](double a, double b) { return std::abs(a - b) <= slack; })) {
      throw Error(ErrorCode::internal, "a step gave a wrong {}", found.type());
    }
  }

  void compare(const char* name, std::int64_t size, const char* peer, const GraphBuilder& graph,
               const Output& fetch, const Feed& feed, const std::function<void()>& bare) {
    Session session(graph, devices_);
    const Feeds feeds = {feed};
    const auto step = [&] { last_ = session.eval(fetch, feeds, {.fetch_to_host = false}); };
    step();
    bare();
    std::vector<double> ours;
    std::vector<double> theirs;
    for (int round = 0; round < kRounds; ++round) {
      ours.push_back(once_us(step));
      theirs.push_back(once_us(bare));
    }
    report(name, size, peer, median(ours), median(theirs));
  }

  void report(const char* name, std::int64_t size, const char* peer, double ours, double theirs) {
    fmt::print("{:<7}{:>10}{:>10.1f} µs, {:.3f} of {}'s {:.1f} µs\n", name, size, ours,
               ours / theirs, peer, theirs);
    for (const auto& [series, time] : {std::pair("placelab", ours), {peer, theirs}}) {
      points_.push_back({{"variant", name},
                         {"mode", ""},
                         {"series", series},
                         {"x", size},
                         {"source", "measured"},
                         {"time_us", time}});
    }
  }

  Devices devices_;
  cudaStream_t stream_ = nullptr;  // This and the handle last as long as the process.
  cublasHandle_t blas_ = nullptr;
  std::mt19937 random_;
  Tensor last_;
  Json points_ = Json::array();
};

int main(int argc, char** argv) {
  std::string output;
  CLI::App app("Compares steps on a card with other libraries. Exits with 77 if there is no card.");
  app.add_option("-o,--output", output, "Write the results to this JSON file");
  CLI11_PARSE(app, argc, argv);
  if (local_devices().size() == 1) {
    fmt::print("Skipped: there is no card.\n");
    return kSkipped;
  }
  Bench bench;
  for (const int n : {1024, 2048, 4096, 8192}) bench.matmul(n);
  for (const int power : {22, 24, 26}) bench.sqrt(std::int64_t{1} << power);
  bench.chain();
  if (!output.empty()) scenarios::write_results(output, "sweeps", Json::array({bench.sweep()}));
  return 0;
}

}  // namespace
}  // namespace placelab::bench

int main(int argc, char** argv) try {
  return placelab::bench::main(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpu_peers: %s\n", error.what());
  return 1;
}
