// Internal. Inner loops, compiled for each SIMD target and chosen at run time.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/formulas.h"

namespace placelab {

/// `out` may be the same as an input, but must not overlap one otherwise.
using Loop = void (*)(const void* a, const void* b, void* out, std::int64_t count);

struct FormulaLoops {
  Loop dense;
  Loop scalar_a;  ///< For binary formulas: `a` is one element, which serves for all.
  Loop scalar_b;
};

struct Loops {
  std::array<FormulaLoops, Formulas::kSize> formulas;
  double (*sum_floats)(const float* values, std::int64_t count);
  const char* target;  ///< Such as "AVX2".
};

/// For the best target that this CPU has.
const Loops& loops();
/// For each target that this CPU has, so that tests can reach them all. Not thread-safe.
std::vector<const Loops*> loops_of_every_target();

}  // namespace placelab
