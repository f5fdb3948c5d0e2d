#pragma once

#include <cstdint>
#include <cstring>

// The macro is internal.
#ifdef __CUDACC__
#include <cuda_fp16.h>
#define PLACELAB_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define PLACELAB_HOST_DEVICE __attribute__((always_inline)) inline
#endif

namespace placelab {

/// An IEEE 754 binary16 value. It only stores: arithmetic is done in float.
/// The conversions select instead of branching, so that loops over them vectorise.
class Half {
 public:
  Half() = default;

  /// Rounds to the nearest value, and ties to even.
  PLACELAB_HOST_DEVICE explicit Half(float value) : bits_(narrow(value)) {}

  PLACELAB_HOST_DEVICE explicit operator float() const {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits_));
#else
    const std::uint32_t magnitude = bits_ & 0x7fffU;
    const std::uint32_t bias = magnitude >= 0x7c00U ? 2 * kRebias : kRebias;
    const auto subnormal = pun<std::uint32_t>(static_cast<float>(bits_ & 0x3ff) * 0x1p-24F);
    const std::uint32_t wide = magnitude < 0x400U ? subnormal : (magnitude << 13) + bias;
    return pun<float>(wide | (bits_ & 0x8000U) << 16);
#endif
  }

 private:
  // The difference between the two formats' exponent biases, in a float's exponent field.
  static constexpr std::uint32_t kRebias = (127U - 15U) << 23;

  template <class To, class From>
  PLACELAB_HOST_DEVICE static To pun(From from) {
    To to;
    std::memcpy(&to, &from, sizeof(to));
    return to;
  }

  PLACELAB_HOST_DEVICE static std::uint16_t narrow(float value) {
#ifdef __CUDA_ARCH__
    return __half_as_ushort(__float2half_rn(value));
#else
    const std::uint32_t magnitude = pun<std::uint32_t>(value) & 0x7fffffffU;
    // Floats near 0.5 are 2^-24 apart, as subnormal halves are, so this sum does the rounding.
    const std::uint32_t subnormal =
        pun<std::uint32_t>(pun<float>(magnitude) + 0.5F) - pun<std::uint32_t>(0.5F);
    const std::uint32_t normal = (magnitude - kRebias + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
    const std::uint32_t special = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    const std::uint32_t finite = magnitude < pun<std::uint32_t>(0x1p-14F) ? subnormal : normal;
    const std::uint32_t bits = magnitude >= pun<std::uint32_t>(0x1p16F) ? special : finite;
    return static_cast<std::uint16_t>(bits | (pun<std::uint32_t>(value) >> 16 & 0x8000U));
#endif
  }

  std::uint16_t bits_;
};

}  // namespace placelab
