#include "kernels/cpu/packed_filter.h"

#include <atomic>
#include <deque>

#include "kernels/compose.h"
#include "kernels/cpu/dnnl/module.h"
#include "kernels/cpu/loops.h"
#include "kernels/cpu/parallel.h"

namespace placelab {
namespace {

// No sum of products of three numbers below this overflows.
constexpr float kTame = 1e9F;

bool is_tame(const Tensor& floats) {
  std::atomic<bool> tame = true;
  parallel_for(floats.size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
    if (!loops().all_below(floats.data<float>() + begin, end - begin, kTame)) tame = false;
  });
  return tame;
}

class CpuFilter final : public PackedFilter {
 public:
  CpuFilter(Backend& cpu, Tensor filter, Tensor scale)
      : cpu_(cpu), filter_(std::move(filter)), scale_(std::move(scale)) {}

  // oneDNN's own ReLU turns NaN into 0. So it clamps only where no NaN can arise, and where
  // checking that takes less than clamping afterwards would.
  void convolve(const Sliding& sliding, const Finish& finish, const Tensor& x, Tensor& y) override {
    const bool clamps = std::isfinite(finish.low);
    if (!clamps || (!finish.onto && x.size() <= y.size() && has_tame_weights_ && is_tame(x) &&
                    (finish.bias == nullptr || is_tame(*finish.bias))))
      return run(sliding, finish, x, y);
    run(sliding, {finish.bias, finish.onto}, x, y);
    parallel_for(y.size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
      loops().clamp(y.data<float>() + begin, end - begin, finish.low, finish.high);
    });
  }

 private:
  struct Way {
    std::tuple<Sliding, Finish, int> key;
    std::unique_ptr<DnnlConvolution> primitive;
    Tensor packed;
  };

  void run(const Sliding& sliding, const Finish& finish, const Tensor& x, Tensor& y) {
    const std::shared_ptr<const Way> way = way_for(sliding, finish);
    const Tensor scratch = Tensor::allocate(DType::boolean, {way->primitive->scratch_bytes()});
    way->primitive->run(x.data(), way->packed.data(),
                        finish.bias != nullptr ? finish.bias->data() : nullptr, scratch.data(),
                        y.data());
  }

  // Inputs of ever new shapes must not fill the memory with code.
  static constexpr size_t kMostWays = 16;

  std::shared_ptr<const Way> way_for(const Sliding& sliding, const Finish& finish) {
    const std::tuple key(sliding, finish, thread_count());
    const std::scoped_lock lock(mutex_);
    for (const auto& way : ways_) {
      if (way->key == key) return way;
    }
    Way made{key, dnnl_module().convolution(sliding, finish)};
    const auto like = std::ranges::find_if(
        ways_, [&](const auto& way) { return way->primitive->packs_like(*made.primitive); });
    made.packed = like != ways_.end() ? (*like)->packed : pack(*made.primitive);
    if (ways_.size() == kMostWays) ways_.pop_front();
    return ways_.emplace_back(std::make_shared<const Way>(std::move(made)));
  }

  Tensor pack(const DnnlConvolution& primitive) const {
    const Tensor scaled = scale_.has_value() ? combined(cpu_, "Mul", filter_, scale_) : filter_;
    Tensor packed = Tensor::allocate(DType::boolean, {primitive.packed_bytes()});
    primitive.pack(scaled.data(), packed.data());
    return packed;
  }

  Backend& cpu_;
  Tensor filter_;
  Tensor scale_;
  const bool has_tame_weights_ = is_tame(filter_) && (!scale_.has_value() || is_tame(scale_));
  std::mutex mutex_;
  std::deque<std::shared_ptr<const Way>> ways_;
};

}  // namespace

std::unique_ptr<PackedFilter> make_packed_filter(Backend& cpu, const Tensor& filter,
                                                 const Tensor& scale) {
  return std::make_unique<CpuFilter>(cpu, filter, scale);
}

}  // namespace placelab
