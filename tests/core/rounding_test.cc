// Compiled plans change layouts and expand ops, and rely on these results to keep their bits.
#include <cstring>

#include "core/internal/tensor_access.h"
#include "support/common.h"

namespace nestrnn::test {
namespace {

bool same_bits(const Tensor& got, const Tensor& want) {
  const Tensor a = got.contiguous();
  const Tensor b = want.contiguous();
  return a.shape() == b.shape() &&
         std::memcmp(internal::raw(a), internal::raw(b), internal::byte_size(a)) == 0;
}

// Reduces the middle axis of x as columns, and as adjacent elements.
template <class Reduce>
bool layouts_agree(const Reduce& reduce, const Tensor& x) {
  return same_bits(reduce(x, {.axes = {1}}),
                   reduce(transpose(x, {0, 2, 1}).clone(), {.axes = {2}}));
}

TEST(Rounding, ReductionsDoNotDependOnTheLayout) {
  for_each_instruction_set([] {
    for (const DType dtype : {DType::float32, DType::float64}) {
      Random random(1, dtype);
      for (const int64_t size : {2, 7, 8, 16, 33, 100}) {
        for (const int64_t inner : {2, 4, 16, 63, 130}) {
          // Huge terms that cancel, so that the order shows even in a float32 result.
          const Shape shape{2, size / 2, inner};
          const Tensor huge = random.normal(shape) * exp(random.normal(shape) * 12);
          const Tensor x = concat({huge, random.normal({2, size % 2, inner}), -huge}, 1);
          ASSERT_TRUE(layouts_agree(reduce_sum, x)) << size << " by " << inner;
          ASSERT_TRUE(layouts_agree(reduce_sum, abs(x) * 1e30));
          for (const Tensor& y : {x, x * 0, sqrt(x + 1e6)}) {
            ASSERT_TRUE(layouts_agree(reduce_max, y));
            ASSERT_TRUE(layouts_agree(reduce_min, y));
            const Tensor wide = cast(y, DType::float64);
            ASSERT_TRUE(
                same(reduce_max(y, {.axes = {1}}), cast(reduce_max(wide, {.axes = {1}}), dtype)));
            ASSERT_TRUE(
                same(reduce_min(y, {.axes = {1}}), cast(reduce_min(wide, {.axes = {1}}), dtype)));
          }
        }
      }
    }
  });
}

TEST(Rounding, NormalizationsHaveTheBitsOfTheirCompositions) {
  for_each_instruction_set([] {
    const ReduceOptions rows{.axes = {1}, .keep_dims = true};
    for (const DType dtype : {DType::float32, DType::float64}) {
      Random random(2, dtype);
      for (const int64_t width : {1, 2, 5, 16, 33, 601}) {
        const Tensor x = random.normal({20, width}, 1, 4);
        const Tensor shifted = x - reduce_max(x, rows);
        const Tensor total = reduce_sum(exp(shifted), rows);
        EXPECT_TRUE(same_bits(softmax(x), exp(shifted) / total));
        EXPECT_TRUE(same_bits(log_softmax(x), shifted - log(total)));

        const Tensor scale = random.normal({width});
        const Tensor offset = random.normal({width});
        const Tensor c = x - reduce_mean(x, rows);
        const Tensor y = c * (1 / sqrt(reduce_mean(c * c, rows) + 1e-5));
        EXPECT_TRUE(same_bits(layer_norm(x, {.scale = scale}), y * scale));
        EXPECT_TRUE(same_bits(layer_norm(x, {.offset = offset}), y + offset));
        EXPECT_TRUE(same_bits(layer_norm(x, {scale, offset}), y * scale + offset));
      }
    }
  });
}

TEST(Rounding, PowDoesNotDependOnTheLayout) {
  for_each_instruction_set([] {
    const Tensor x = Random(3).normal({300, 3}, 2);
    const Tensor y = Random(4).normal({300, 3});
    EXPECT_TRUE(same_bits(pow(transpose(x), transpose(y)), transpose(pow(x, y))));
    EXPECT_TRUE(same_bits(pow(x, 0.3), pow(x, full({300, 3}, 0.3F))));
  });
}

}  // namespace
}  // namespace nestrnn::test
