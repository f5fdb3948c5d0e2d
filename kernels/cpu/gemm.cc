#include "kernels/cpu/gemm.h"

#include <cblas.h>

#include "core/graph/tensor.h"
#include "kernels/cpu/loops.h"
#include "kernels/cpu/parallel.h"

namespace placelab {
namespace {

template <class T, class Function>
void blas_gemm(Function function, const Gemm& g, const T* a, const T* b, T* c) {
  function(CblasColMajor, g.transpose_a ? CblasTrans : CblasNoTrans,
           g.transpose_b ? CblasTrans : CblasNoTrans, g.m, g.n, g.k, 1, a, g.lda, b, g.ldb, 0, c,
           g.ldc);
}

// The least multiply-adds that are worth a thread.
constexpr std::int64_t kSmallGrain = 100'000;

// While `a` fits the nearest cache, the BLAS's packing only costs time, and it uses one thread.
bool is_small(const Gemm& g) {
  return !g.transpose_a && g.m >= 8 && std::int64_t{g.m} * g.k <= 96 * 96 && g.n <= 256;
}

void half_gemm(const Gemm& g) {
  constexpr int kWiden = find_formula("Cast", DType::float16, DType::float32);
  constexpr int kNarrow = find_formula("Cast", DType::float32, DType::float16);
  const auto widened = [](const Region& halves) {
    Tensor floats = Tensor::allocate(DType::float32, {halves.bytes / 2});
    loops().formulas[kWiden].dense(halves.data, nullptr, floats.data(), floats.size());
    return floats;
  };
  const Tensor c = Tensor::allocate(DType::float32, {g.c.bytes / 2});
  blas_gemm(cblas_sgemm, g, widened(g.a).data<float>(), widened(g.b).data<float>(),
            c.data<float>());
  loops().formulas[kNarrow].dense(c.data(), nullptr, g.c.data, c.size());
}

// BLAS has no integer product.
template <class T>
void integer_gemm(const Gemm& g) {
  const std::int64_t m = g.m;
  const std::int64_t a_row = g.transpose_a ? g.lda : 1;
  const std::int64_t a_column = g.transpose_a ? 1 : g.lda;
  parallel_for(g.n, kGrain / (m * g.k) + 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t j = begin; j < end; ++j) {
      T* column = g.c.as<T>() + j * g.ldc;
      std::fill_n(column, m, 0);
      for (std::int64_t p = 0; p < g.k; ++p) {
        const T factor = g.b.as<T>()[g.transpose_b ? j + p * g.ldb : p + j * g.ldb];
        const T* a = g.a.as<T>() + p * a_column;
        for (std::int64_t i = 0; i < m; ++i) column[i] += a[i * a_row] * factor;
      }
    }
  });
}

}  // namespace

void host_gemm(const Gemm& gemm) {
  switch (gemm.dtype) {
    case DType::float16:
      return half_gemm(gemm);
    case DType::float32:
      if (is_small(gemm)) {
        return parallel_for(
            gemm.n, kSmallGrain / (std::int64_t{gemm.m} * gemm.k) + 1,
            [&](std::int64_t begin, std::int64_t end) { loops().small_product(gemm, begin, end); });
      }
      return blas_gemm(cblas_sgemm, gemm, gemm.a.as<float>(), gemm.b.as<float>(),
                       gemm.c.as<float>());
    case DType::float64:
      return blas_gemm(cblas_dgemm, gemm, gemm.a.as<double>(), gemm.b.as<double>(),
                       gemm.c.as<double>());
    case DType::int32:
      return integer_gemm<std::int32_t>(gemm);
    default:
      return integer_gemm<std::int64_t>(gemm);
  }
}

std::string blas_description() { return openblas_get_config(); }

}  // namespace placelab
