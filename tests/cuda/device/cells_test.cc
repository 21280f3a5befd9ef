#include "cuda/device/compare.h"

namespace nestrnn::test {
namespace {

struct Trial {
  int64_t inputs, units, batch, steps;
  bool ragged = true;
  bool time_major = true;
  bool reverse = false;
  DType dtype = DType::float32;
};

class CudaCells : public ::testing::TestWithParam<BuiltIn> {
 protected:
  static Verdict run_agrees(const Trial& run,
                            const std::function<Tensor(const Tensor&)>& view = std::identity{}) {
    return agrees([&](Device device) {
      Weights draw(run.dtype, device);
      const Cell cell = GetParam().make(draw, run.inputs, run.units);
      const Tensor x = run.time_major ? draw({run.steps, run.batch, run.inputs})
                                      : draw({run.batch, run.steps, run.inputs});
      const Tensor lengths = run.ragged ? mixed_lengths(run.steps, run.batch).to(device) : Tensor();
      const RnnResult result = dynamic_rnn(
          cell, view(x), {lengths, draw.state_for(cell, run.batch), run.time_major, run.reverse});
      return tuple(result.outputs, result.state);
    });
  }
};

TEST_P(CudaCells, AgreeWithWeightsInRegisters) {
  EXPECT_TRUE(run_agrees({1, 1, 1, 1, false}));
  EXPECT_TRUE(run_agrees({3, 7, 3, 6, true, false, true}));
  EXPECT_TRUE(run_agrees({5, 33, 2, 3, false}));
  EXPECT_TRUE(run_agrees({2, 5, 141, 4}));  // more rows than multiprocessors
}

TEST_P(CudaCells, AgreeWithWeightsInSharedMemory) {
  EXPECT_TRUE(run_agrees({4, 70, 6, 3}));
  EXPECT_TRUE(run_agrees({2, 128, 1, 2, false}));
}

TEST_P(CudaCells, AgreeWithWeightsInAllBlocks) {
  EXPECT_TRUE(run_agrees({3, 201, 5, 5, true, false, true}));
  EXPECT_TRUE(run_agrees({3, 201, 1, 4, false}));
}

TEST_P(CudaCells, AgreeStepByStep) {
  EXPECT_TRUE(run_agrees({3, 290, 9, 10, true, false, true}));
  EXPECT_TRUE(run_agrees({3, 5, 700, 1}));
}

TEST_P(CudaCells, AgreeInFloat64) {
  EXPECT_TRUE(run_agrees({3, 5, 3, 3, true, true, true, DType::float64}));
}

TEST_P(CudaCells, AgreeOnNoStepsAndNoRows) {
  for (const int64_t units : {4, 290}) {
    EXPECT_TRUE(run_agrees({2, units, 2, 0}));
    EXPECT_TRUE(run_agrees({2, units, 0, 2}));
  }
}

TEST_P(CudaCells, AgreeOnViewsOfTheInput) {
  const Trial run{3, 4, 3, 18};
  EXPECT_TRUE(run_agrees(run, [](const Tensor& x) { return slice(concat({x, x}, 1), 1, 1, 4); }));
  EXPECT_TRUE(run_agrees(run, [](const Tensor& x) { return slice(concat({x, x}, 2), 2, 1, 4); }));
  EXPECT_TRUE(
      run_agrees(run, [](const Tensor& x) { return broadcast_to(slice(x, 0, 0, 1), x.shape()); }));
}

TEST_P(CudaCells, RunUnsortedRowsAsIfAloneWithNaNInThePadding) {
  Weights draw(DType::float32, gpu());
  const Cell cell = GetParam().make(draw, 3, 5);
  const std::vector<int> lengths{3, 1, 4, 2};
  const Tensor given = Tensor::of<int>(lengths, {4});
  const Tensor live =
      less(reshape(arange(4, DType::int32), {4, 1, 1}), reshape(given, {4, 1})).to(gpu());
  const Tensor x = where(live, draw({4, 4, 3}), kNaN);
  const RnnResult together = dynamic_rnn(cell, x, {given});
  for (int64_t row = 0; row < 4; ++row) {
    const RnnResult alone = dynamic_rnn(cell, slice(row_of(x, 1, row), 0, 0, lengths[row]));
    EXPECT_TRUE(near({slice(row_of(together.outputs, 1, row), 0, 0, lengths[row]),
                      row_of(together.state, 0, row)},
                     alone));
  }
  EXPECT_TRUE(same(where(live, 0, together.outputs), zeros_like(together.outputs)));
}

INSTANTIATE_TEST_SUITE_P(Cuda, CudaCells, ::testing::ValuesIn(built_in_cells()),
                         ::testing::PrintToStringParamName());

TEST(CudaPrecision, Float16IsThatOfTheCpu) {
  for (const int64_t units : {20, 290}) {
    for (const int64_t batch : {2, 9}) {
      EXPECT_TRUE(agrees([&](Device device) {
        Weights draw(DType::float32, device);
        const Cell cell =
            stack_cells({lstm_cell(draw.recurrent(4, 3, units), {.precision = Precision::float16}),
                         Linear(draw({4, units}), draw({4}), {Precision::float16})});
        return dynamic_rnn(cell, draw({9, batch, 3})).outputs;
      }));
    }
  }
  EXPECT_TRUE(throws([] { Linear(full({1, 1}, 1e5).to(gpu()), {}, {Precision::float16}); },
                     "float16 can't hold"));
  EXPECT_TRUE(throws([] { Linear(zeros({1, 1}).to(gpu()), {}, {Precision::int8}); },
                     "int8 is for the CPU", ErrorCode::unsupported));
}

TEST(CudaPrecision, Tf32RoundsOnlyTheLayersThatAskForIt) {
  Weights draw;
  const Tensor weight = draw({128, 128}, 0.1);
  const Tensor x = draw({128, 128});
  const Tensor exact = Linear(weight)(x);
  EXPECT_TRUE(near(Linear(weight.to(gpu()), {}, {Precision::tf32})(x.to(gpu())), exact, 2e-3));
  EXPECT_TRUE(near(Linear(weight.to(gpu()))(x.to(gpu())), exact, 1e-5));
}

TEST(CudaLoops, TakeMoreThan65535Rows) {
  EXPECT_TRUE(agrees([](Device device) {
    Weights draw(DType::float32, device);
    const Cell cell =
        stack_cells({rnn_cell(draw.recurrent(1, 1, 2)),
                     lstm_cell(draw.recurrent(4, 2, 1, 1), {draw({1, 1})}), sum_cell()});
    return dynamic_rnn(cell, draw({2, 70001, 1}), {mod(arange(70001), 3)}).outputs;
  }));
}

}  // namespace
}  // namespace nestrnn::test
