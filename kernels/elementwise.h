// Internal. Each elementwise op is one formula and one entry in a list below. The CPU compiles it
// for every SIMD target, and both GPU drivers run it per thread.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "core/graph/dtype.h"
#include "kernels/type_list.h"

namespace placelab::formula {

using Floats = List<Half, float, double>;
using Numbers = Concat<Floats, List<std::int32_t, std::int64_t>>;
using AllTypes = Concat<Numbers, List<bool>>;

/// A formula has a `kName` and an `of`, which sees Half as float. Integers wrap on overflow.
template <class InputTypes, class Output = void>
struct Over {
  using Types = InputTypes;
  using Out = Output;  ///< void for the input's type.
  /// Whether TensorFlow has an int32 GPU kernel, which then works in host memory.
  static constexpr bool kInt32OnGpu = true;
};

// clang-format off
#define PLACELAB_FORMULA(name) \
  static constexpr const char* kName = name; \
  template <class T> PLACELAB_HOST_DEVICE static auto of

struct Sqrt : Over<Floats>    { PLACELAB_FORMULA("Sqrt")(T x) { return std::sqrt(x); } };
struct Square : Over<Numbers> { PLACELAB_FORMULA("Square")(T x) { return x * x; } };
struct Neg : Over<Numbers>    { PLACELAB_FORMULA("Neg")(T x) { return -x; } };
struct Exp : Over<Floats>     { PLACELAB_FORMULA("Exp")(T x) { return std::exp(x); } };
struct Log : Over<Floats>     { PLACELAB_FORMULA("Log")(T x) { return std::log(x); } };
struct Tanh : Over<Floats>    { PLACELAB_FORMULA("Tanh")(T x) { return std::tanh(x); } };
struct Relu : Over<Numbers> {
  static constexpr bool kInt32OnGpu = false;
  PLACELAB_FORMULA("Relu")(T x) { return x < 0 ? T{0} : x; }
};

struct Add : Over<Numbers>           { PLACELAB_FORMULA("AddV2")(T x, T y) { return x + y; } };
struct Sub : Over<Numbers>           { PLACELAB_FORMULA("Sub")(T x, T y) { return x - y; } };
struct Mul : Over<Numbers>           { PLACELAB_FORMULA("Mul")(T x, T y) { return x * y; } };
struct Div : Over<Floats>            { PLACELAB_FORMULA("RealDiv")(T x, T y) { return x / y; } };
struct Greater : Over<Numbers, bool> { PLACELAB_FORMULA("Greater")(T x, T y) { return x > y; } };
struct Less : Over<Numbers, bool>    { PLACELAB_FORMULA("Less")(T x, T y) { return x < y; } };
struct Equal : Over<AllTypes, bool>  { PLACELAB_FORMULA("Equal")(T x, T y) { return x == y; } };
struct Maximum : Over<Numbers> {
  // NOLINTNEXTLINE(misc-redundant-expression): a NaN on either side wins.
  PLACELAB_FORMULA("Maximum")(T x, T y) { return x > y || x != x ? x : y; }
};
// clang-format on

template <class To>
struct Cast : Over<AllTypes, To> {
  static constexpr To kHighest = std::numeric_limits<To>::max();

  PLACELAB_FORMULA("Cast")(T x) {
    // C++ leaves this undefined out of range, and CPUs and GPUs then differ.
    if constexpr (std::is_floating_point_v<T> && std::is_integral_v<To> && sizeof(To) > 1) {
      const auto limit = -static_cast<T>(To{-kHighest - 1});
      if (x >= limit) return To{kHighest};
      if (x < -limit) return To{-kHighest - 1};
      return x < limit ? static_cast<To>(x) : To{0};
    } else {
      return static_cast<Wide<To>>(x);
    }
  }
};

using Unary = Concat<List<Sqrt, Square, Neg, Exp, Log, Tanh, Relu>, Each<Cast, AllTypes>>;
using Binary = List<Add, Sub, Mul, Div, Maximum, Greater, Less, Equal>;

}  // namespace placelab::formula
