#include <cmath>

#include "support/common.h"

namespace nestrnn::test {
namespace {

TEST(Random, FollowsSplitMix64) {
  // The generator's first output from a seed of 0 is 0xe220a8397b1dcdaf.
  EXPECT_EQ(Random(0, DType::float64).uniform({}).item<double>(),
            std::ldexp(static_cast<double>(0xe220a8397b1dcdafULL >> 11), -53));
  EXPECT_TRUE(same(Random(1).normal({9}), Random(1).normal({9})));
  EXPECT_FALSE(same(Random(1).normal({9}), Random(2).normal({9})));
}

TEST(Random, HasTheMomentsAndBoundsAskedFor) {
  Random random(3);
  const Tensor x = random.normal({40000}, 2, 3);
  EXPECT_NEAR(reduce_mean(x).item<float>(), 2, 0.05);
  EXPECT_NEAR(reduce_mean((x - 2) * (x - 2)).item<float>(), 9, 0.2);
  EXPECT_NEAR(reduce_max(abs(random.glorot_uniform(100, 50))).item<float>(), 0.2, 1e-3);
}

TEST(Random, MakesOrthogonalMatrices) {
  const Tensor identity = cast(equal(arange(5), expand_dims(arange(5), 1)), DType::float32);
  const Tensor wide = Random(4).orthogonal(5, 12);
  const Tensor tall = Random(4).orthogonal(12, 5);
  EXPECT_TRUE(near(matmul(wide, transpose(wide)), identity));
  EXPECT_TRUE(near(matmul(transpose(tall), tall), identity));
}

}  // namespace
}  // namespace nestrnn::test
