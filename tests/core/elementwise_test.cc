#include <cmath>

#include "support/common.h"

namespace nestrnn::test {
namespace {

constexpr int32_t kLowest = std::numeric_limits<int32_t>::min();
constexpr int32_t kHighest = std::numeric_limits<int32_t>::max();

TEST(Arithmetic, BroadcastsTensorsAndNumbers) {
  for_each_instruction_set([] {
    const Tensor column = floats({10, 20}, {2, 1});
    const Tensor row = floats({1, 2, 4});
    EXPECT_TRUE(same(column + row, floats({11, 12, 14, 21, 22, 24}, {2, 3})));
    EXPECT_TRUE(same(row - column, floats({-9, -8, -6, -19, -18, -16}, {2, 3})));
    EXPECT_TRUE(same(1 - row * 2, floats({-1, -3, -7})));
    EXPECT_TRUE(same(2 / row, floats({2, 1, 0.5})));
    EXPECT_TRUE(same(transpose(counting({2, 2})) * counting({2, 2}), floats({0, 2, 2, 9}, {2, 2})));
    EXPECT_TRUE(same(counting({37}) + counting({37}), counting({37}) / 0.5));
  });
}

TEST(Arithmetic, ConvertsNothingSilently) {
  EXPECT_TRUE(throws([] { floats({1}) + arange(1); },
                     "add: expected one dtype, got float32[1] and int64[1]"));
  EXPECT_TRUE(throws([] { arange(2) * 0.5; }, "multiply: the number 0.5 does not fit in int64"));
  EXPECT_TRUE(
      throws([] { arange(2, DType::int32) + (int64_t{1} << 40); }, "does not fit in int32"));
  EXPECT_TRUE(throws([] { zeros({2}) + zeros({3}); }, "[2] and [3] don't broadcast"));
  EXPECT_TRUE(throws([] { zeros({2}, DType::float16) + 1; }, "got float16[2]"));
}

TEST(Arithmetic, IsDefinedForEveryInteger) {
  EXPECT_TRUE(same(Tensor::of({kHighest}) + 1, Tensor::of({kLowest})));
  EXPECT_TRUE(same(Tensor::of({kLowest, 7}) / -1, Tensor::of({kLowest, -7})));
  EXPECT_TRUE(same(Tensor::of({-7, 7}) / 2, Tensor::of({-3, 3})));
  EXPECT_TRUE(
      same(mod(Tensor::of({-7, 7, kLowest}), Tensor::of({3, -3, -1})), Tensor::of({2, -2, 0})));
  EXPECT_TRUE(same(abs(-Tensor::of({-3, 4})), Tensor::of({3, 4})));
  EXPECT_EQ((arange(1) + ((int64_t{1} << 60) + 1)).item<int64_t>(), (int64_t{1} << 60) + 1);
  EXPECT_TRUE(throws([] { arange(2) / arange(2); }, "divided by zero"));
  EXPECT_TRUE(throws([] { mod(arange(2), 0); }, "divided by zero"));
}

TEST(Arithmetic, HasPowersAndBounds) {
  EXPECT_TRUE(near(pow(floats({2, 9}), floats({3, 0.5})), floats({8, 3})));
  EXPECT_TRUE(near(log(sqrt(floats({1, 4, 0}))), floats({0, 0.69314718F, -kInfinity})));
  EXPECT_TRUE(same(clip(floats({-3, 0.5, 3, kNaN}), -1, 1), floats({-1, 0.5, 1, kNaN})));
  EXPECT_TRUE(same(maximum(0, floats({kNaN})), floats({kNaN})));
}

TEST(Comparison, GivesBools) {
  const Tensor x = floats({1, 2, 3, kNaN});
  EXPECT_TRUE(same(less(x, 2), Tensor::of({true, false, false, false})));
  EXPECT_TRUE(same(greater_equal(x, 2), Tensor::of({false, true, true, false})));
  EXPECT_TRUE(same(not_equal(x, x), Tensor::of({false, false, false, true})));
  EXPECT_TRUE(same(logical_and(greater(x, 1), less_equal(x, 2)), equal(x, 2)));
  EXPECT_TRUE(same(logical_not(logical_or(less(x, 2), greater(x, 2))),
                   Tensor::of({false, true, false, true})));
}

TEST(Where, LeavesTheOtherSideOut) {
  const Tensor x = floats({1, 2, kNaN, kInfinity}, {2, 2});
  EXPECT_TRUE(same(where(Tensor::of({true, false}, {2, 1}), x, 0), floats({1, 2, 0, 0}, {2, 2})));
  EXPECT_TRUE(throws([&] { where(x, x, x); }, "where: expected bool"));
}

TEST(Cast, SaturatesAndRounds) {
  EXPECT_TRUE(same(cast(floats({-1.9, 1e20, -kInfinity, kNaN}), DType::int32),
                   Tensor::of({-1, kHighest, kLowest, 0})));
  EXPECT_TRUE(same(cast(floats({0, 0.1, -2}), DType::boolean), Tensor::of({false, true, true})));
  const auto through = [](DType dtype) {
    return cast(cast(floats({2049, 2051, 1e6, 0x1p-24}), dtype), DType::float32);
  };
  EXPECT_TRUE(same(through(DType::float16), floats({2048, 2052, kInfinity, 0x1p-24})));
  EXPECT_TRUE(same(through(DType::bfloat16), floats({2048, 2048, 999424, 0x1p-24})));
}

// The largest error in units of the last place, over many magnitudes of both signs.
double worst_error(Tensor (*function)(const Tensor&), double (*exact)(double), double limit) {
  const Tensor magnitudes =
      cast(exp(Random(5, DType::float64).uniform({100000}, -20, std::log(limit))), DType::float32);
  const Tensor x = concat({magnitudes, -magnitudes}, 0);
  const std::vector<float> got = function(x).to_vector<float>();
  double worst = 0;
  for (size_t i = 0; const float value : x.data<float>()) {
    const double want = exact(value);
    const double error = std::abs(got[i++] - want) / std::ldexp(1.0, std::ilogb(want) - 23);
    if (!(error <= worst)) worst = std::isnan(error) ? kInfinity : error;
  }
  return worst;
}

TEST(Activation, IsRightToTheLastDigits) {
  for_each_instruction_set([] {
    EXPECT_LT(worst_error(tanh, [](double x) { return std::tanh(x); }, 80), 3);
    EXPECT_LT(worst_error(sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 80), 3);
    EXPECT_LT(worst_error(exp, [](double x) { return std::exp(x); }, 87), 1.5);
  });
}

TEST(Activation, SaturatesExactlyAndKeepsNaN) {
  for_each_instruction_set([] {
    const Tensor x = floats({-kInfinity, -300, 0, 300, kInfinity, kNaN});
    EXPECT_TRUE(same(sigmoid(x), floats({0, 0, 0.5, 1, 1, kNaN})));
    EXPECT_TRUE(same(tanh(x), floats({-1, -1, 0, 1, 1, kNaN})));
    EXPECT_TRUE(same(exp(x), floats({0, 0, 1, kInfinity, kInfinity, kNaN})));
    EXPECT_TRUE(same(relu(x), floats({0, 0, 0, 300, kInfinity, kNaN})));
    EXPECT_TRUE(same(Activation::hard_sigmoid()(x), floats({0, 0, 0.5, 1, 1, kNaN})));
  });
}

TEST(Activation, HardSigmoidHasTheSlopeOfEitherKeras) {
  EXPECT_NEAR(Activation::hard_sigmoid()(floats({1})).item<float>(), 0.7, 1e-6);
  EXPECT_NEAR(Activation::hard_sigmoid(1.0 / 6)(floats({1})).item<float>(), 0.6667, 1e-4);
}

TEST(Activation, GivesTheSameBitsInAnyLayout) {
  const Tensor x = Random(6).normal({13, 11});
  EXPECT_TRUE(same(transpose(tanh(transpose(x))), tanh(x)));
  EXPECT_TRUE(same(tanh(slice(x, 1, 2, 5)), slice(tanh(x), 1, 2, 5)));
}

TEST(Elementwise, GivesShortStridedRowsTheBitsOfAPlainArray) {
  const Tensor wide = counting({300, 7}) / 100 + 1;
  for (const int64_t width : {1, 3, 5}) {
    const Tensor x = slice(wide, 1, 1, 1 + width);
    const Tensor y = slice(wide, 1, 0, 1);
    const Tensor plain = broadcast_to(y, x.shape()).clone();
    EXPECT_TRUE(same(pow(x, y), pow(x.clone(), plain)));
    EXPECT_TRUE(same(y - x, plain - x.clone()));
  }
}

}  // namespace
}  // namespace nestrnn::test
