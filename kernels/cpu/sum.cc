#include "kernels/cpu/sum.h"

#include <numeric>

#include "kernels/cpu/loops.h"
#include "kernels/cpu/parallel.h"

namespace placelab {
namespace {

using std::int64_t;

template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;

template <class T>
Total<T> sum_of(const T* values, int64_t count) {
  if constexpr (std::is_same_v<T, float>) return loops().sum_floats(values, count);
  return std::reduce(values, values + count, Total<T>{0});
}

template <class T>
void sum_rows(const T* in, int64_t rows, int64_t length, T* out) {
  if (length < 2 * kGrain) {
    return parallel_for(rows, kGrain / length + 1, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row)
        out[row] = static_cast<T>(sum_of(in + row * length, length));
    });
  }
  std::vector<Total<T>> parts((length + kGrain - 1) / kGrain);
  for (int64_t row = 0; row < rows; ++row) {
    parallel_for(std::ssize(parts), 1, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        parts[part] =
            sum_of(in + row * length + part * kGrain, std::min(kGrain, length - part * kGrain));
      }
    });
    out[row] = static_cast<T>(sum_of(parts.data(), std::ssize(parts)));
  }
}

template <class T>
void sum_columns(const T* in, const SumLayout& layout, T* out) {
  constexpr int64_t kWidth = 256;
  const int64_t strips = (layout.inner + kWidth - 1) / kWidth;
  const int64_t strip_size = layout.length * std::min(kWidth, layout.inner);
  parallel_for(layout.outer * strips, kGrain / strip_size + 1, [&](int64_t begin, int64_t end) {
    for (int64_t strip = begin; strip < end; ++strip) {
      const int64_t outer = strip / strips;
      const int64_t left = strip % strips * kWidth;
      const int64_t width = std::min(kWidth, layout.inner - left);
      std::array<Total<T>, kWidth> totals;
      std::fill_n(totals.begin(), width, 0);
      for (int64_t row = 0; row < layout.length; ++row) {
        const T* values = in + (outer * layout.length + row) * layout.inner + left;
        for (int64_t i = 0; i < width; ++i) totals[i] += values[i];
      }
      std::copy_n(totals.begin(), width, out + outer * layout.inner + left);
    }
  });
}

}  // namespace

void host_sum(const Tensor& x, const SumLayout& layout, Tensor& y) {
  visit_dtype(x.dtype(), [&]<class T>(T) {
    if constexpr (sizeof(T) >= 4) {
      if (layout.inner > 1) return sum_columns(x.data<const T>(), layout, y.data<T>());
      sum_rows(x.data<const T>(), layout.outer, layout.length, y.data<T>());
    }
  });
}

}  // namespace placelab
