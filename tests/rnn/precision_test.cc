#include "rnn/internal/originals.h"
#include "support/cells.h"

namespace nestrnn::test {
namespace {

constexpr std::array kSmaller{Precision::float16, Precision::int8};

// What the weights are once they have been rounded, in float64.
Tensor rounded(const Tensor& weight, Precision precision) {
  if (precision == Precision::float16) return cast(cast(weight, DType::float16), DType::float64);
  const int64_t inputs = weight.shape(1);
  const Tensor identity =
      cast(equal(expand_dims(arange(inputs), 1), arange(inputs)), DType::float32);
  return cast(transpose(Linear(weight, {}, {precision})(identity)), DType::float64);
}

TEST(Precision, LinearEqualsTheProductWithRoundedWeightsInEveryTile) {
  for_each_instruction_set([] {
    Weights draw;
    for (const Precision precision : kSmaller) {
      for (const auto& [inputs, outputs] :
           {std::pair(1, 3), std::pair(33, 150), std::pair(700, 17)}) {
        const Tensor weight = draw({outputs, inputs}, 0.1);
        const Tensor bias = draw({outputs});
        const Tensor x = draw({100, inputs});
        const Linear layer(weight, bias, {precision});
        const Linear exact(rounded(weight, precision), cast(bias, DType::float64));
        const Tensor all = layer(x);
        EXPECT_TRUE(near(cast(all, DType::float64), exact(cast(x, DType::float64)),
                         precision == Precision::int8 ? 2e-4 : 5e-6));
        for (int64_t rows = 1; rows < 12; ++rows)
          EXPECT_TRUE(same(layer(slice(x, 0, 0, rows)), slice(all, 0, 0, rows)));
      }
    }
  });
}

TEST(Precision, Int8ErrorsAreUnderAStepAndCancelOnLevelInputs) {
  Weights draw;
  const Tensor weight = draw({50, 700});
  const Tensor step = cast(reduce_max(abs(weight), {{1}, true}) / 127, DType::float64);
  const Tensor error = (rounded(weight, Precision::int8) - cast(weight, DType::float64)) / step;
  EXPECT_LT(reduce_max(abs(error)).item<double>(), 1);
  EXPECT_LT(reduce_mean(error * error).item<double>(), 0.1);  // plain rounding gives 1/12
  // Plain rounding would give about 20.
  EXPECT_LT(reduce_max(abs(reduce_sum(error, {{1}}))).item<double>(), 0.51);
}

TEST(Precision, ALayerUnpacksTheWeightsThatItsProductUses) {
  for_each_instruction_set([] {
    Weights draw;
    const Tensor weight = draw({37, 21});
    EXPECT_TRUE(same(Linear(weight).weight(), weight));
    for (const Precision precision : kSmaller) {
      EXPECT_TRUE(same(Linear(weight, {}, {precision}).weight(), weight));
      const internal::KeepOriginals dropped(false);
      EXPECT_TRUE(near(cast(Linear(weight, {}, {precision}).weight(), DType::float64),
                       rounded(weight, precision), 1e-6));
    }
  });
}

TEST(Precision, Int8NeitherOverflowsNorHidesNaN) {
  for_each_instruction_set([] {
    const Linear layer(full({2, 5000}, -3), {}, {Precision::int8});
    const Tensor x = broadcast_to(floats({2, 0, kNaN, kInfinity}, {4, 1}), {4, 5000});
    EXPECT_TRUE(near(slice(layer(x), 1, 0, 1), floats({-30000, 0, kNaN, kNaN}, {4, 1})));
  });
}

TEST(Precision, CellsStayNearTheExactOnes) {
  Weights draw;
  const RecurrentWeights lstm = draw.recurrent(4, 20, 30);
  const RecurrentWeights gru = draw.recurrent(3, 30, 21);
  const Tensor x = draw({25, 3, 20});
  const auto run = [&](Precision precision) {
    return dynamic_rnn(stack_cells({lstm_cell(lstm, {.precision = precision}),
                                    gru_cell(gru, {.precision = precision})}),
                       x);
  };
  for (const Precision precision : kSmaller) {
    const double error = precision == Precision::int8 ? 2e-2 : 2e-3;
    EXPECT_TRUE(near(run(precision), run(Precision::float32), error));
    EXPECT_FALSE(near(run(precision), run(Precision::float32), error / 1000));
  }
}

TEST(Precision, RefusesWeightsThatItCantHold) {
  EXPECT_TRUE(
      throws([] { Linear(full({1, 1}, 1e5), {}, {Precision::float16}); }, "float16 can't hold"));
  EXPECT_TRUE(throws([] { Linear(full({1, 1}, kNaN), {}, {Precision::int8}); }, "int8 can't hold"));
  EXPECT_TRUE(
      throws([] { Linear(zeros({1, 20000}), {}, {Precision::int8}); }, "at most 16384 inputs"));
  EXPECT_TRUE(throws([] { Linear(zeros({1, 1}, DType::float64), {}, {Precision::int8}); },
                     "is for float32 weights", ErrorCode::unsupported));
  EXPECT_TRUE(throws([] { Linear(zeros({1, 1}), {}, {Precision::tf32}); }, "tf32 is for a GPU",
                     ErrorCode::unsupported));
}

}  // namespace
}  // namespace nestrnn::test
