#include <bit>
#include <cmath>

#include "tests/testing.h"

namespace placelab {
namespace {

// The value that IEEE 754 gives the bits of a binary16.
double half_value(unsigned bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const double fraction = bits & 1023;
  const double size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                      : exponent == 0 ? std::ldexp(fraction, -24)
                                      : std::ldexp(1024 + fraction, exponent - 25);
  return (bits & 0x8000) != 0 ? -size : size;
}
unsigned half_bits(float value) { return std::bit_cast<std::uint16_t>(Half(value)); }

TEST(Half, ConvertsEveryValueAndRoundsTiesToEven) {
  for (unsigned bits = 0; bits < 0x10000; ++bits) {
    const auto value = static_cast<float>(std::bit_cast<Half>(static_cast<std::uint16_t>(bits)));
    if (std::isnan(half_value(bits))) {
      ASSERT_TRUE(std::isnan(value) && std::isnan(half_value(half_bits(value))));
      continue;
    }
    ASSERT_EQ(value, half_value(bits));
    ASSERT_EQ(half_bits(value), bits);
    if (bits >= 0x7c00) continue;
    const auto tie =
        static_cast<float>((half_value(bits) + std::min(half_value(bits + 1), 65536.)) / 2);
    ASSERT_EQ(half_bits(tie), bits + bits % 2);
    ASSERT_EQ(half_bits(std::nextafter(tie, 0.F)), bits);
    ASSERT_EQ(half_bits(std::nextafter(tie, 1e9F)), bits + 1);
  }
}

TEST(Tensor, AWriteDoesNotReachItsCopies) {
  const Tensor original = Tensor::of({1, 2});
  Tensor copy = original;
  copy.mutable_values<int>()[0] = 7;
  EXPECT_THAT(original.to_doubles(), ElementsAre(1, 2));
  EXPECT_THAT(copy.to_doubles(), ElementsAre(7, 2));
}

TEST(Tensor, RefusesMisuse) {
  EXPECT_ERROR(Tensor::of<int>({2, 2}, {1}), "holds 4 values, but 1");
  EXPECT_ERROR(Tensor::of({1}).values<float>(), "float32 values of a int32");
  EXPECT_ERROR(Tensor().values<float>(), "no value");
  EXPECT_ERROR(Tensor::filled(DType::int32, {Shape::kUnknown}, 0), "fully known");
  EXPECT_ERROR(Tensor::filled(DType::string, {}, 0), "cannot hold string");
  EXPECT_ERROR(Tensor::of({1}).to(virtual_gpus(1).memory(1)).values<int>(),
               "on GPU:0. Call to_host");
}

TEST(Tensor, KeepsToItsLimits) {
  const std::vector<std::int64_t> ones(33, 1);
  EXPECT_EQ(Tensor::filled(DType::int32, Shape(std::span(ones).first(32)), 3).size(), 1);
  EXPECT_ERROR(static_cast<void>(Shape(ones)), "limited to 32");
  EXPECT_ERROR(Tensor::filled(DType::int32, {1LL << 32, 1LL << 32}, 0), "more than 2.63 elements");
  EXPECT_ERROR(Tensor::filled(DType::int32, {1LL << 62}, 0), "more than 2.63 bytes");
  EXPECT_ERROR(Tensor::filled(DType::int32, {1LL << 50}, 0), "ResourceExhausted: .*host memory");
  EXPECT_ERROR(Tensor::filled(DType::boolean, {INT64_MAX}, 0), "ResourceExhausted");
}

TEST(Memory, ReusesFreedBuffersAndWastesLittle) {
  const void* first = Memory::host().allocate(100'000).get()->data;
  EXPECT_EQ(Memory::host().allocate(100'001).get()->data, first);
  for (std::int64_t bytes = 4097; bytes < 1LL << 40; bytes += bytes / 7) {
    EXPECT_GE(Memory::rounded(bytes), bytes);
    EXPECT_LE(Memory::rounded(bytes), bytes + bytes / 16);
  }
}

}  // namespace
}  // namespace placelab
