#include "support/common.h"

namespace nestrnn::test {
namespace {

Tensor wide(const Tensor& x) { return cast(x, DType::float64); }
Tensor narrow(const Tensor& x) { return cast(x, DType::float32); }

// The product by its definition, with no product kernel.
Tensor slow_matmul(const Tensor& a, const Tensor& b) {
  return reduce_sum(expand_dims(wide(a), -1) * expand_dims(wide(b), -3), {.axes = {-2}});
}

TEST(Matmul, MultipliesAKnownPair) {
  EXPECT_TRUE(same(matmul(counting({2, 3}), counting({3, 2})), floats({10, 13, 28, 40}, {2, 2})));
}

TEST(Matmul, IsRightForEveryTileAndLayout) {
  for_each_instruction_set([] {
    Random random(1);
    for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 13, 101}) {
      for (const int64_t columns : {1, 16, 33, 49, 100, 161}) {
        const Tensor a = random.normal({rows, 9});
        const Tensor b = random.normal({9, columns});
        ASSERT_TRUE(near(matmul(a, b), narrow(slow_matmul(a, b)), 2e-6));
        ASSERT_TRUE(same(matmul(transpose(transpose(a).clone()), transpose(transpose(b).clone())),
                         matmul(a, b)));
      }
    }
  });
}

TEST(Matmul, BroadcastsLeadingAxes) {
  Random random(2, DType::float64);
  const Tensor a = random.normal({2, 1, 3, 4});
  for (const Tensor& b :
       {random.normal({5, 4, 2}), random.normal({4, 2}), transpose(random.normal({2, 4}))}) {
    EXPECT_TRUE(near(matmul(a, b), slow_matmul(a, b), 1e-13));
    EXPECT_TRUE(near(matmul(narrow(a), narrow(b)), narrow(slow_matmul(a, b))));
  }
}

TEST(Matmul, HandlesEmptyAndWrongShapes) {
  EXPECT_TRUE(same(matmul(zeros({2, 0}), zeros({0, 3})), zeros({2, 3})));
  EXPECT_TRUE(
      throws([] { matmul(zeros({2, 3}), zeros({2, 3})); }, "got float32[2,3] and float32[2,3]"));
}

TEST(Reduce, TakesAnyAxes) {
  const Tensor x = counting({2, 3, 2});
  EXPECT_TRUE(same(reduce_sum(x), full({}, 66)));
  EXPECT_TRUE(same(reduce_sum(x, {.axes = {0, -1}}), floats({14, 22, 30})));
  EXPECT_TRUE(
      same(reduce_mean(x, {.axes = {1}, .keep_dims = true}), floats({2, 3, 8, 9}, {2, 1, 2})));
  EXPECT_TRUE(same(reduce_max(transpose(x), {.axes = {0, 1}}), floats({5, 11})));
  EXPECT_TRUE(same(reduce_min(counting({2, 2}, DType::int32), {.axes = {1}}), Tensor::of({0, 2})));
  EXPECT_TRUE(throws([&] { reduce_sum(x, {.axes = {1, -2}}); }, "twice"));
  EXPECT_TRUE(throws([&] { reduce_sum(x, {.axes = {3}}); }, "axis 3 is out of range"));
}

TEST(Reduce, HandlesEmptyAxesAndNaN) {
  EXPECT_TRUE(same(reduce_sum(zeros({0, 2}), {.axes = {0}}), zeros({2})));
  EXPECT_TRUE(reduce_all(zeros({0}, DType::boolean)).item<bool>());
  EXPECT_FALSE(reduce_any(zeros({0}, DType::boolean)).item<bool>());
  EXPECT_TRUE(throws([] { reduce_max(zeros({0})); }, "empty"));
  EXPECT_TRUE(same(reduce_max(floats({1, kNaN, 3})), full({}, kNaN)));
}

TEST(Reduce, LosesNothingInALongSum) {
  EXPECT_TRUE(near(reduce_mean(full({3'000'000}, 0.1F)), full({}, 0.1F), 1e-8));
}

TEST(Argmax, TakesTheFirstOfEquals) {
  const Tensor x = floats({1, 5, 5, 7, kNaN, 9}, {2, 3});
  EXPECT_TRUE(same(argmax(x), Tensor::of<int64_t>({1, 1})));
  EXPECT_TRUE(same(argmax(x, 0), Tensor::of<int64_t>({1, 1, 1})));
}

TEST(TopK, GivesTheLargestFirst) {
  const TopK best = top_k(floats({1, 5, 0, 5, -kInfinity, kNaN, 9, -kInfinity}, {2, 4}), 3);
  EXPECT_TRUE(same(best.values, floats({5, 5, 1, kNaN, 9, -kInfinity}, {2, 3})));
  EXPECT_TRUE(same(best.indices, Tensor::of<int64_t>({1, 3, 0, 1, 2, 0}, {2, 3})));
  EXPECT_TRUE(throws([] { top_k(zeros({2}), 3); }, "expected k from 0 to 2"));
}

TEST(Softmax, MatchesItsDefinition) {
  for_each_instruction_set([] {
    for (const int64_t width : {1, 7, 16, 601}) {
      const Tensor x = Random(3).normal({3, width}, 0, 4);
      const Tensor want = exp(wide(x)) / reduce_sum(exp(wide(x)), {.axes = {1}, .keep_dims = true});
      EXPECT_TRUE(near(softmax(x), narrow(want), 2e-7));
      EXPECT_TRUE(near(log_softmax(transpose(x), 0), narrow(log(transpose(want)))));
      EXPECT_TRUE(near(softmax(wide(x)), want, 1e-14));
      EXPECT_TRUE(near(log_softmax(wide(x)), log(want), 1e-14));
    }
  });
}

TEST(Softmax, TakesHugeAndMaskedScores) {
  const Tensor x = floats({1e30, -kInfinity, 1e30});
  EXPECT_TRUE(same(softmax(x), floats({0.5, 0, 0.5})));
  EXPECT_TRUE(same(softmax(wide(x)), wide(floats({0.5, 0, 0.5}))));
  EXPECT_TRUE(same(softmax(floats({1, kNaN})), floats({kNaN, kNaN})));
}

TEST(LayerNorm, MatchesItsDefinition) {
  for_each_instruction_set([] {
    for (const int64_t width : {1, 7, 64, 601}) {
      Random random(4);
      const Tensor x = random.normal({3, width}, 5);
      const Tensor scale = random.normal({width});
      const Tensor offset = random.normal({width});
      const ReduceOptions rows{.axes = {1}, .keep_dims = true};
      const Tensor centred = wide(x) - reduce_mean(wide(x), rows);
      const Tensor plain = centred / sqrt(reduce_mean(centred * centred, rows) + 1e-5);
      const Tensor want = plain * wide(scale) + wide(offset);
      EXPECT_TRUE(near(layer_norm(x, {scale, offset}), narrow(want), 5e-6));
      EXPECT_TRUE(near(layer_norm(x, {.scale = scale}), narrow(plain) * scale, 5e-6));
      EXPECT_TRUE(near(layer_norm(x, {.offset = offset}), narrow(plain) + offset, 5e-6));
      EXPECT_TRUE(near(layer_norm(wide(x), {wide(scale), wide(offset)}), want, 1e-13));
    }
  });
  EXPECT_TRUE(throws([] { layer_norm(zeros({2, 3}), {.scale = zeros({2})}); },
                     "scale: expected shape [3]"));
}

}  // namespace
}  // namespace nestrnn::test
