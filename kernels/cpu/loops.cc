// Highway includes this file once for each SIMD target.
#include "kernels/cpu/loops.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstring>

// Few CPUs without AVX2 are left, and they can do with the baseline.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loops.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace placelab::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class F, bool ScalarA = false, bool ScalarB = false>
void formula_loop(const void* a, const void* b, void* out, std::int64_t count) {
  const auto* x = static_cast<const typename F::In*>(a);
  const auto* y = F::kInputs == 1 ? x : static_cast<const typename F::In*>(b);
  auto* z = static_cast<typename F::Out*>(out);
  const auto first_x = x[0];
  const auto first_y = y[0];
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    z[i] = F::of(ScalarA ? first_x : x[i], ScalarB ? first_y : y[i]);
  }
}

// A compiler cannot vectorise a call to libm, so these ops have a SIMD form. It is used only
// strictly between `low` and `high`: outside, Highway's results are wrong or lose precision.
template <class Op, class T>
struct SimdForm {
  static constexpr bool kExists = false;
};
template <class T>
struct SimdForm<formula::Exp, T> {
  static constexpr bool kExists = true;
  static constexpr T kHigh = sizeof(T) == 4 ? 87 : 706;
  static constexpr T kLow = -kHigh;
  template <class D>
  static HWY_INLINE hn::Vec<D> of(D tag, hn::Vec<D> x) {
    return hn::Exp(tag, x);
  }
};
template <class T>
struct SimdForm<formula::Log, T> {
  static constexpr bool kExists = true;
  static constexpr T kHigh = std::numeric_limits<T>::max() / 4;
  static constexpr T kLow = std::numeric_limits<T>::min();
  template <class D>
  static HWY_INLINE hn::Vec<D> of(D tag, hn::Vec<D> x) {
    return hn::Log(tag, x);
  }
};
template <class T>
struct SimdForm<formula::Tanh, T> {
  static constexpr bool kExists = true;
  static constexpr T kHigh = std::numeric_limits<T>::max();
  static constexpr T kLow = -kHigh;
  template <class D>
  static HWY_INLINE hn::Vec<D> of(D tag, hn::Vec<D> x) {
    return hn::Tanh(tag, x);
  }
};

// One whole vector. Lanes out of range get the formula itself.
template <class Op, class T>
HWY_INLINE void simd_vector(const T* in, T* out) {
  using Form = SimdForm<Op, T>;
  const hn::ScalableTag<T> tag;
  const auto x = hn::LoadU(tag, in);
  const auto safe =
      hn::And(hn::Gt(x, hn::Set(tag, Form::kLow)), hn::Lt(x, hn::Set(tag, Form::kHigh)));
  if (HWY_LIKELY(hn::AllTrue(tag, safe))) return hn::StoreU(Form::of(tag, x), tag, out);
  std::array<T, HWY_MAX_BYTES / sizeof(T)> saved;
  hn::StoreU(x, tag, saved.data());
  hn::StoreU(Form::of(tag, hn::IfThenElse(safe, x, hn::Set(tag, 1))), tag, out);
  for (size_t i = 0; i < hn::Lanes(tag); ++i) {
    if (!(saved[i] > Form::kLow && saved[i] < Form::kHigh)) out[i] = Op::of(saved[i]);
  }
}

template <class F>
void simd_loop(const void* a, const void* /*b*/, void* out, std::int64_t count) {
  using T = typename F::In;
  const auto* x = static_cast<const T*>(a);
  auto* y = static_cast<T*>(out);
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(hn::ScalableTag<Wide<T>>()));
  std::int64_t i = 0;
  if constexpr (!std::is_same_v<T, Half>) {
    for (; i + lanes <= count; i += lanes) simd_vector<typename F::Op>(x + i, y + i);
  }
  // The tail goes the same way, so that a result does not depend on its position.
  for (; i < count; i += lanes) {
    const std::int64_t used = std::min(lanes, count - i);
    std::array<Wide<T>, HWY_MAX_BYTES / sizeof(Wide<T>)> padded;
    padded.fill(1);
    for (std::int64_t k = 0; k < used; ++k) padded[k] = static_cast<Wide<T>>(x[i + k]);
    simd_vector<typename F::Op>(padded.data(), padded.data());
    for (std::int64_t k = 0; k < used; ++k) y[i + k] = static_cast<T>(padded[k]);
  }
}

template <class F>
constexpr FormulaLoops loops_for() {
  if constexpr (F::kInputs == 2) {
    return {formula_loop<F>, formula_loop<F, true>, formula_loop<F, false, true>};
  } else if constexpr (SimdForm<typename F::Op, Wide<typename F::In>>::kExists) {
    return {simd_loop<F>};
  } else {
    return {formula_loop<F>};
  }
}

double sum_floats(const float* values, std::int64_t count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::int64_t i = 0; i < count; ++i) sum += values[i];
  return sum;
}

void stream(const void* source, void* target, std::int64_t bytes) {
  const hn::ScalableTag<std::uint32_t> tag;
  const auto* from = static_cast<const std::uint32_t*>(source);
  auto* to = static_cast<std::uint32_t*>(target);
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(tag));
  std::int64_t i = 0;
  for (; 4 * (i + lanes) <= bytes; i += lanes) hn::Stream(hn::LoadU(tag, from + i), tag, to + i);
  if (4 * i < bytes) std::memcpy(to + i, from + i, bytes - 4 * i);
}

// `Vectors` vectors of rows by `Columns` columns, summed in registers.
template <int Vectors, int Columns, class Tag>
HWY_INLINE void product_tile(const Gemm& g, Tag tag, std::int64_t row, std::int64_t column) {
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(tag));
  const std::int64_t b_down = g.transpose_b ? g.ldb : 1;
  const std::int64_t b_across = g.transpose_b ? 1 : g.ldb;
  const float* a = g.a.as<float>() + row;
  const float* b = g.b.as<float>() + column * b_across;
  std::array<hn::Vec<Tag>, Vectors * Columns> sums;
  sums.fill(hn::Zero(tag));
  for (int p = 0; p < g.k; ++p, a += g.lda, b += b_down) {
#pragma GCC unroll 8
    for (int j = 0; j < Columns; ++j) {
      const auto factor = hn::Set(tag, b[j * b_across]);
      for (int v = 0; v < Vectors; ++v)
        sums[j * Vectors + v] =
            hn::MulAdd(hn::LoadU(tag, a + v * lanes), factor, sums[j * Vectors + v]);
    }
  }
#pragma GCC unroll 8
  for (int j = 0; j < Columns; ++j) {
    for (int v = 0; v < Vectors; ++v)
      hn::StoreU(sums[j * Vectors + v], tag,
                 g.c.as<float>() + (column + j) * g.ldc + row + v * lanes);
  }
}

template <int Columns>
void product_columns(const Gemm& g, std::int64_t column) {
  const hn::ScalableTag<float> tag;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(tag));
  std::int64_t row = 0;
  for (; row + 2 * lanes <= g.m; row += 2 * lanes) product_tile<2, Columns>(g, tag, row, column);
  // The last vector may overlap the one before it, and gives the same values there.
  for (; row < g.m && g.m >= lanes; row += lanes)
    product_tile<1, Columns>(g, tag, std::min(row, g.m - lanes), column);
  for (; row < g.m; ++row) product_tile<1, Columns>(g, hn::CappedTag<float, 1>(), row, column);
}

void small_product(const Gemm& g, std::int64_t begin, std::int64_t end) {
  for (; begin + 6 <= end && begin + 8 != end; begin += 6) product_columns<6>(g, begin);
  for (; begin + 4 <= end; begin += 4) product_columns<4>(g, begin);
  for (; begin < end; ++begin) product_columns<1>(g, begin);
}

template <class... F>
Loops make_loops(List<F...> /*formulas*/) {
  return {{loops_for<F>()...}, sum_floats,    stream,
          hwy::FlushStream,    small_product, hwy::TargetName(HWY_TARGET)};
}

const Loops* target_loops() {
  static const Loops table = make_loops(Formulas());
  return &table;
}

}  // namespace
}  // namespace placelab::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace placelab {

HWY_EXPORT(target_loops);

const Loops& loops() {
  static const Loops* best = HWY_DYNAMIC_DISPATCH(target_loops)();
  return *best;
}

std::vector<const Loops*> loops_of_every_target() {
  std::vector<const Loops*> all;
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    all.push_back(HWY_DYNAMIC_DISPATCH(target_loops)());
  }
  hwy::SetSupportedTargetsForTest(0);
  return all;
}

}  // namespace placelab
#endif
