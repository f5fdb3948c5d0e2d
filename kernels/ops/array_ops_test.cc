#include "tests/kernel_test.h"
#include "tests/testing.h"

namespace placelab {
namespace {

class Arrays : public KernelTest {
 protected:
  // 0, 1, 2, ..., so that a result spells out where each element came from.
  EagerTensor counting(DType dtype, const Shape& shape) {
    Doubles values(shape.elements());
    std::iota(values.begin(), values.end(), 0);
    return in(tensor_of(dtype, shape, values));
  }
  EagerTensor dims(const Eager::Indices& values) { return e().indices(values); }
};
RUN_ON(Arrays, "cpu", "virtual", "cuda");

TEST_P(Arrays, TransposeTakesEveryOrder) {
  for (const DType dtype : kEveryType) {
    for (const Shape& shape :
         {Shape{2, 3, 4}, Shape{19, 1, 35}, Shape{3, 0, 2}, Shape{3, 170, 131}}) {
      const Tensor x = awkward(dtype, shape);
      const Doubles values = x.to_doubles();
      Eager::Indices order = {0, 1, 2};
      do {
        const Shape result = {shape[order[0]], shape[order[1]], shape[order[2]]};
        Doubles expected(values.size());
        for (std::int64_t i = 0; i < x.size(); ++i) {
          const std::array at = {i / (shape[1] * shape[2]), i / shape[2] % shape[1], i % shape[2]};
          expected[(at[order[0]] * result[1] + at[order[1]]) * result[2] + at[order[2]]] =
              values[i];
        }
        EXPECT_TRUE(is_near(out(e().transpose(in(x), order)), result, expected));
      } while (std::next_permutation(order.begin(), order.end()));
    }
  }
}

// The expected values are NumPy's, for x = arange(24).reshape(2, 3, 4).
TEST_P(Arrays, StridedSliceIsNumpysIndexing) {
  for (const DType dtype : kEveryType) {
    const EagerTensor x = counting(dtype, {2, 3, 4});
    const auto slice = [&](const Eager::Indices& begin, const Eager::Indices& end,
                           const Eager::Indices& strides, SliceMasks masks) {
      return out(e().strided_slice(x, dims(begin), dims(end), dims(strides), masks));
    };
    // x[1, 1:, ::-2]
    EXPECT_TRUE(
        is_near(slice({1, 1, 0}, {2, 0, 0}, {1, 1, -2}, {.begin = 4, .end = 6, .shrink_axis = 1}),
                {2, 2}, {19, 17, 23, 21}));
    // x[..., None, -1]
    EXPECT_TRUE(is_near(
        slice({0, 0, -1}, {0, 0, 0}, {1, 1, 1}, {.ellipsis = 1, .new_axis = 2, .shrink_axis = 4}),
        {2, 3, 1}, {3, 7, 11, 15, 19, 23}));
    // x[-9:9:5, 2:99]
    EXPECT_TRUE(is_near(slice({-9, 2}, {9, 99}, {5, 1}, {}), {1, 1, 4}, {8, 9, 10, 11}));
    // x[1:0]
    EXPECT_TRUE(is_near(slice({1}, {0}, {1}, {}), {0, 3, 4}, {}));
    // x[1, 2, 3]
    EXPECT_TRUE(is_near(slice({1, 2, 3}, {0, 0, 0}, {1, 1, 1}, {.shrink_axis = 7}), {}, {23}));
    EXPECT_ERROR(slice({2}, {3}, {1}, {.shrink_axis = 1}), "index 2 is out of bounds");
    EXPECT_ERROR(slice({0}, {1}, {0}, {}), "must not be zero");
    const EagerTensor zero = dims({0});
    EXPECT_TRUE(is_near(out(e().strided_slice(counting(dtype, {3}), zero, zero, dims({-1}),
                                              {.begin = 1, .end = 1})),
                        {3}, {2, 1, 0}));
  }
}

TEST_P(Arrays, FillsAndShapes) {
  for (const DType dtype : kEveryType) {
    for (const int size : {0, 1, 37, 300'001}) {
      const EagerTensor filled = e().fill(dims({size, 1}), in(Tensor::filled(dtype, {}, 3)));
      EXPECT_TRUE(is_near(out(filled), {size, 1}, Doubles(size, 3)));
      EXPECT_TRUE(is_near(out(e().zeros_like(filled)), {size, 1}, Doubles(size, 0)));
      EXPECT_THAT(out(e().shape(filled, DType::int64)).to_doubles(), ElementsAre(size, 1));
      EXPECT_THAT(out(e().shape(e().reshape(filled, dims({1, -1})))).to_doubles(),
                  ElementsAre(1, size));
    }
  }
  EXPECT_ERROR(e().fill(dims({-1}), e().scalar(1.F)), "negative");
}

TEST_P(Arrays, RangeCountsBothWays) {
  for (const DType dtype : kNumberTypes) {
    const auto range = [&](double start, double limit, double delta) {
      const auto scalar = [&](double value) { return in(Tensor::filled(dtype, {}, value)); };
      return out(e().range(scalar(start), scalar(limit), scalar(delta)));
    };
    EXPECT_TRUE(is_near(range(3, 10, 3), {3}, {3, 6, 9}));
    EXPECT_TRUE(is_near(range(2, -4, -3), {2}, {2, -1}));
    EXPECT_TRUE(is_near(range(5, 5, 1), {0}, {}));
    EXPECT_ERROR(range(5, 0, 1), "never leads");
  }
  EXPECT_ERROR(e().range(e().scalar(0.), e().scalar<double>(NAN), e().scalar(1.)), "too long");
}

TEST_P(Arrays, ScatterReplacesRowsOrElementsInACopy) {
  for (const DType dtype : kEveryType) {
    for (const DType index : {DType::int32, DType::int64}) {
      const EagerTensor x = counting(dtype, {3, 2});
      const auto scatter = [&](const Shape& at, const Doubles& indices, const Shape& shape,
                               const Doubles& updates) {
        return out(e().scatter_update(x, in(tensor_of(index, at, indices)),
                                      in(tensor_of(dtype, shape, updates))));
      };
      EXPECT_TRUE(
          is_near(scatter({2, 1}, {2, 0}, {2, 2}, {0, 7, 8, 0}), {3, 2}, {8, 0, 2, 3, 0, 7}));
      EXPECT_TRUE(is_near(scatter({1, 2}, {1, 1}, {1}, {0}), {3, 2}, {0, 1, 2, 0, 4, 5}));
      EXPECT_TRUE(is_near(scatter({0, 1}, {}, {0, 2}, {}), {3, 2}, {0, 1, 2, 3, 4, 5}));
    }
  }
}

TEST_P(Arrays, ABadScatterIndexFailsOnlyOnTheCpu) {
  const auto scatter = [&] {
    return out(e().scatter_update(counting(DType::float32, {3}),
                                  in(Tensor::of<int>({3, 1}, {3, 1, -1})),
                                  e().constant({7.F, 8.F, 9.F})));
  };
  if (GetParam() == "cpu") {
    EXPECT_ERROR(scatter(), "indices.0. = .3. does not index into shape .3.");
  } else {
    EXPECT_THAT(scatter().to_doubles(), ElementsAre(0, 8, 2));
  }
}

TEST_P(Arrays, VariablesUpdate) {
  for (const DType dtype : kNumberTypes) {
    const EagerVariable v = e().variable(counting(dtype, {3}));
    const EagerTensor before = e().read(v);
    e().assign_add(v, before);
    e().assign_sub(v, in(Tensor::filled(dtype, {3}, 1)));
    EXPECT_TRUE(is_near(out(e().read(v)), {3}, {-1, 1, 3}));
    EXPECT_TRUE(is_near(out(before), {3}, {0, 1, 2}));
    EXPECT_ERROR(e().assign(v, counting(dtype, {2})), "has shape .3.");
  }
}

}  // namespace
}  // namespace placelab
