// The fused float32 kernels, against the float64 equations run step by step.
#include "support/cells.h"

namespace nestrnn::test {
namespace {

struct Sizes {
  int64_t inputs, units, batch, steps;
};

class Fused : public ::testing::TestWithParam<BuiltIn> {
 protected:
  static Cell make(int64_t inputs, int64_t units, DType dtype = DType::float32) {
    Weights weights(dtype);
    return GetParam().make(weights, inputs, units);
  }

  Weights draw_;
};

TEST_P(Fused, MatchesFloat64OnEveryInstructionSet) {
  int variant = 0;
  for (const auto& sizes :
       {Sizes{1, 1, 1, 1}, Sizes{3, 7, 2, 5}, Sizes{17, 33, 7, 9}, Sizes{16, 64, 3, 4},
        Sizes{5, 19, 1, 130}, Sizes{2, 9, 200, 3}, Sizes{70, 100, 13, 11}, Sizes{4, 16, 5, 40}}) {
    const Cell reference = make(sizes.inputs, sizes.units, DType::float64);
    RnnOptions options{
        .lengths = variant % 3 == 0 ? Tensor() : mixed_lengths(sizes.steps, sizes.batch),
        .initial_state = cast_floats(draw_.state_for(reference, sizes.batch), DType::float64),
        .time_major = variant % 4 < 2,
        .reverse = variant % 2 == 1};
    SCOPED_TRACE(variant++);
    Tensor x = draw_({sizes.steps, sizes.batch, sizes.inputs}, 2);
    if (!options.time_major) x = transpose(x, {1, 0, 2});
    const RnnResult exact = dynamic_rnn(reference, cast(x, DType::float64), options);
    const RnnResult want{cast_floats(exact.outputs, DType::float32),
                         cast_floats(exact.state, DType::float32)};
    options.initial_state = cast_floats(options.initial_state, DType::float32);
    for_each_instruction_set([&] {
      EXPECT_TRUE(near(dynamic_rnn(make(sizes.inputs, sizes.units), x, options), want, 2e-6));
    });
  }
}

TEST_P(Fused, GivesARowTheSameBitsInAnyBatch) {
  for_each_instruction_set([&] {
    for (const int64_t units : {3, 21, 32, 37}) {  // one row of a small layer has its own kernel
      const Cell cell = make(11, units);
      const Tensor x = draw_({5, 64, 11});
      const RnnResult alone = dynamic_rnn(cell, row_of(x, 1, 0));
      for (const int64_t batch : {2, 3, 7, 64}) {
        const RnnResult together = dynamic_rnn(cell, slice(x, 1, 0, batch));
        EXPECT_TRUE(same({row_of(together.outputs, 1, 0), row_of(together.state, 0, 0)}, alone));
      }
    }
  });
}

TEST_P(Fused, RunsUnsortedRowsAsIfAlone) {
  const Cell cell = make(3, 5);
  const std::vector<int> lengths{3, 1, 4, 2};
  const Tensor x = draw_({4, 4, 3});
  const Tensors state = draw_.state_for(cell, 4);
  const RnnResult together = dynamic_rnn(cell, x, {Tensor::of<int>(lengths, {4}), state});
  for (int64_t row = 0; row < 4; ++row) {
    const RnnResult alone = dynamic_rnn(cell, slice(row_of(x, 1, row), 0, 0, lengths[row]),
                                        {{}, row_of(state, 0, row)});
    EXPECT_TRUE(same({slice(row_of(together.outputs, 1, row), 0, 0, lengths[row]),
                      row_of(together.state, 0, row)},
                     alone));
  }
}

TEST_P(Fused, OverwritesDirtyTailsAndNeverReadsPadding) {
  const Cell cell = make(3, 5);
  const RnnOptions options{.lengths = Tensor::of({2, 1})};
  const Tensor live =
      less(reshape(arange(4, DType::int32), {4, 1, 1}), reshape(options.lengths, {2, 1}));
  const Tensor x = draw_({4, 2, 3});
  const RnnResult clean = dynamic_rnn(cell, x, options);

  std::vector<float> memory(clean.outputs.leaf().size(), kNaN);
  RnnResult result{.outputs = Tensor::borrow(memory.data(), clean.outputs.leaf().shape()),
                   .state = {}};
  Session(Model(cell)).run_into(result, where(live, x, kNaN), options);
  EXPECT_TRUE(same(result, clean));
  EXPECT_TRUE(same(where(live, 0, result.outputs), zeros_like(result.outputs)));
  EXPECT_EQ(memory, clean.outputs.leaf().to_vector<float>());
}

TEST_P(Fused, TakesNoStepsAndNoRows) {
  const Cell cell = make(3, 5);
  const Tensors state = draw_.state_for(cell, 2);
  const int64_t width = cell.spec().output.leaf().shape()[1];
  EXPECT_TRUE(
      same(dynamic_rnn(cell, zeros({0, 2, 3}), {{}, state}), {zeros({0, 2, width}), state}));
  EXPECT_TRUE(same(dynamic_rnn(cell, zeros({4, 2, 3}), {Tensor::of({0, 0}), state}),
                   {zeros({4, 2, width}), state}));
  EXPECT_TRUE(
      same(dynamic_rnn(cell, zeros({4, 0, 3})), {zeros({4, 0, width}), zero_state(cell, 0)}));
}

TEST_P(Fused, GivesTheSameBitsOnAnyNumberOfThreads) {
  const Model model(make(64, 96));
  const Tensor x = draw_({30, 21, 64});
  const RnnOptions options{mixed_lengths(30, 21), draw_.state_for(model.cell(), 21)};
  const RnnResult alone = Session(model).run(x, options);
  for (const int threads : {2, 3, 8})
    EXPECT_TRUE(same(Session(model, {threads}).run(x, options), alone));
}

INSTANTIATE_TEST_SUITE_P(Cells, Fused, ::testing::ValuesIn(built_in_cells()),
                         ::testing::PrintToStringParamName());

TEST(FusedSteps, EqualTheWholeSequenceToTheBit) {
  for (const BuiltIn& kind : built_in_cells()) {
    if (!kind.takes_steps) continue;
    Weights draw;
    const Cell cell = kind.make(draw, 6, 21);
    const Tensor x = draw({7, 3, 6});
    Step step{.output = {}, .state = zero_state(cell, 3)};
    std::vector<Tensor> outputs;
    for (const Tensor& frame : unstack(x)) {
      step = cell(frame, step.state);
      outputs.push_back(step.output);
    }
    EXPECT_TRUE(same({stack(outputs), step.state}, dynamic_rnn(cell, x))) << kind.name;
  }
}

}  // namespace
}  // namespace nestrnn::test
