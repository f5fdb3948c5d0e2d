#include "kernels/generators.h"
#include "tests/kernel_test.h"
#include "tests/testing.h"

namespace placelab {
namespace {

class Math : public KernelTest {};
RUN_ON(Math, "cpu", "virtual", "cuda");

TEST_P(Math, MatMulMatchesFloat64) {
  const std::vector<std::array<std::int64_t, 3>> sizes = {{1, 1, 1},    {2, 3, 5},    {4, 4, 4},
                                                          {33, 65, 17}, {70, 64, 61}, {14, 9, 8},
                                                          {3, 0, 2},    {0, 2, 3}};
  for (const DType dtype : kNumberTypes) {
    for (const auto& [m, k, n] : sizes) {
      for (const int flags : {0, 1, 2, 3}) {
        const Eager::Transposed transposed{(flags & 1) != 0, (flags & 2) != 0};
        const Tensor a = whole(dtype, transposed.a ? Shape{k, m} : Shape{m, k});
        const Tensor b = whole(dtype, transposed.b ? Shape{n, k} : Shape{k, n});
        const Doubles as = a.to_doubles();
        const Doubles bs = b.to_doubles();
        Doubles expected(m * n);
        for (std::int64_t i = 0; i < m * n; ++i) {
          for (std::int64_t p = 0; p < k; ++p) {
            expected[i] += as[transposed.a ? p * m + i / n : i / n * k + p] *
                           bs[transposed.b ? i % n * k + p : p * n + i % n];
          }
        }
        EXPECT_TRUE(is_near(out(e().matmul(in(a), in(b), transposed)), {m, n}, expected)) << flags;
      }
    }
  }
}

TEST_P(Math, MatMulPassesOnNanAndInfinity) {
  for (const DType dtype : kFloatTypes) {
    const EagerTensor a = in(tensor_of(dtype, {3, 2}, {NAN, 1, INFINITY, 1, 2, 3}));
    EXPECT_TRUE(is_near(out(e().matmul(a, in(tensor_of(dtype, {2, 1}, {1, 1})))), {3, 1},
                        {NAN, INFINITY, 5}));
  }
}

TEST_P(Math, SumAndMeanMatchFloat64OverEverySetOfAxes) {
  for (const DType dtype : kNumberTypes) {
    for (const Shape& shape :
         {Shape{}, Shape{3, 1, 5, 2}, Shape{2, 0, 3}, Shape{3, 301}, Shape{2, 140'001}}) {
      const Tensor x = whole(dtype, shape);
      const Doubles values = x.to_doubles();
      for (int mask = 0; mask < 1 << shape.rank(); ++mask) {
        Eager::Indices axes;
        Shape kept;
        for (int axis = 0; axis < shape.rank(); ++axis) {
          if ((mask >> axis & 1) != 0) axes.push_back(axis % 2 == 0 ? axis : axis - shape.rank());
          kept.push_back((mask >> axis & 1) != 0 ? 1 : shape[axis]);
        }
        Doubles sums(kept.elements());
        for (std::int64_t i = 0; i < x.size(); ++i) {
          std::int64_t target = 0;
          for (std::int64_t axis = 0, stride = x.size(); axis < shape.rank(); ++axis) {
            const auto at = static_cast<int>(axis);
            stride /= shape[at];
            target = target * kept[at] + i / stride % shape[at] % kept[at];
          }
          sums[target] += values[i];
        }
        EXPECT_TRUE(is_near(out(e().sum(in(x), axes, true)), kept, sums)) << mask;
        const double count = static_cast<double>(x.size()) / static_cast<double>(sums.size());
        for (double& sum : sums) sum /= is_float(dtype) ? count : std::max(count, 1.);
        EXPECT_TRUE(is_near(out(e().mean(in(x), axes, true)), kept, sums, 1)) << mask;
      }
    }
  }
}

TEST_P(Math, SumsKeepTheirPrecision) {
  EXPECT_TRUE(is_near(out(e().sum(in(Tensor::filled(DType::float16, {8192}, 1)))), {}, {8192}));
  EXPECT_TRUE(
      is_near(out(e().mean(in(Tensor::filled(DType::float32, {1 << 22}, 0.1)))), {}, {0.1}, 16));
  EXPECT_TRUE(is_near(out(e().mean(in(Tensor::filled(DType::float32, {2, 1 << 21}, 0.1)), {{1}})),
                      {2}, {0.1, 0.1}, 16));
  EXPECT_TRUE(is_near(out(e().mean(e().constant({INT32_MAX, INT32_MAX}))), {}, {INT32_MAX}));
  const EagerTensor odd =
      in(tensor_of(DType::float32, {3, 2}, {1, NAN, 1, INFINITY, INFINITY, -HUGE_VAL}));
  EXPECT_TRUE(is_near(out(e().sum(odd, {{1}})), {3}, {NAN, INFINITY, NAN}));
}

TEST_P(Math, SoftmaxMatchesFloat64AndDoesNotOverflow) {
  for (const DType dtype : kFloatTypes) {
    for (const Shape& shape :
         {Shape{1}, Shape{3, 2}, Shape{2, 3, 7}, Shape{2, 301}, Shape{0, 4}, Shape{4, 0}}) {
      const Tensor x = whole(dtype, shape);
      Doubles expected = x.to_doubles();
      const std::int64_t length = shape[shape.rank() - 1];
      for (auto row = expected.begin(); row != expected.end(); row += length) {
        double sum = 0;
        for (double& value : std::span(row, length)) sum += value = std::exp(value);
        for (double& value : std::span(row, length)) value /= sum;
      }
      EXPECT_TRUE(is_near(out(e().apply("Softmax", {in(x)})), shape, expected, 16));
    }
    const EagerTensor far = in(tensor_of(dtype, {2, 3}, {0, 0, 2000, -2000, -HUGE_VAL, -2000}));
    EXPECT_TRUE(is_near(out(e().apply("Softmax", {far})), {2, 3}, {0, 0, 1, 0.5, 0, 0.5}));
  }
}

TEST(Softmax, HasItsShapeAndCost) {
  GraphBuilder g;
  const Output x = g.placeholder(DType::float32, {Shape::kUnknown, 1000});
  const Output y = g.apply("Softmax", {x});
  EXPECT_EQ(y.type(), x.type());
  EXPECT_ERROR(g.apply("Softmax", {g.scalar(1.F)}), "rank of at least one");
  EXPECT_ERROR(g.apply("Softmax", {g.constant({1, 2})}), "not int32");
  Session session(g, virtual_gpus(0));
  const auto time_us = [&](std::int64_t rows) {
    return session.estimate({y}, {{x, Tensor::filled(DType::float32, {rows, 1000}, 0)}}).time_us;
  };
  EXPECT_GT(time_us(1000), 50 * time_us(1));
}

TEST_P(Math, RandomValuesAreNormalAndTheSameOnEveryDevice) {
  constexpr int kCount = 100'001;
  Eager cpu(virtual_gpus(0));
  std::int64_t seed = 0;
  for (const auto& [dtype, tolerance] :
       {std::pair(DType::float16, 4e-3), {DType::float32, 1e-5}, {DType::float64, 1e-13}}) {
    const auto draw = [&, type = dtype](Eager& eager) {
      return eager.fetch(eager.random_normal(eager.indices({kCount}), type, seed)).to_doubles();
    };
    ++seed;
    const Doubles values = draw(e());
    const Doubles on_cpu = draw(cpu);
    std::array<double, 4> moments{};
    for (int i = 0; i < kCount; ++i) {
      ASSERT_NEAR(values[i], on_cpu[i], tolerance);
      for (int power = 1; power <= 4; ++power)
        moments[power - 1] += std::pow(values[i], power) / kCount;
    }
    // Each bound is about four standard errors.
    EXPECT_NEAR(moments[0], 0, 0.013);
    EXPECT_NEAR(moments[1], 1, 0.018);
    EXPECT_NEAR(moments[2], 0, 0.05);
    EXPECT_NEAR(moments[3], 3, 0.125);
    EXPECT_NE(draw(e()), values);
  }
}

// From the known-answer tests that Philox's authors publish with Random123.
TEST(Philox, GivesThePublishedBits) {
  const Philox zeros = Philox::at({0, 0, 0, 0}, 0);
  EXPECT_THAT((std::array{zeros.x, zeros.y, zeros.z, zeros.w}),
              ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
}

}  // namespace
}  // namespace placelab
