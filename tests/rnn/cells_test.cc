#include "support/cells.h"

namespace nestrnn::test {
namespace {

TEST(Gru, ResetsBeforeOrAfterTheProduct) {
  const RecurrentWeights weights{zeros({3, 1}), zeros({3, 1}), {}, floats({0, 0, 1})};
  const auto h = [&](bool reset_after) {
    return gru_cell(weights, {reset_after})(zeros({1, 1}), zeros({1, 1}))
        .output.leaf()
        .item<float>();
  };
  EXPECT_NEAR(h(true), 0.2311, 1e-4);
  EXPECT_NEAR(h(false), 0.3808, 1e-4);
}

TEST(Gru, WithoutABiasEqualsOneWithZerosEveryTime) {
  Weights draw;
  const RecurrentWeights some = draw.recurrent(3, 4, 5);
  const Tensor x = draw({6, 3, 4});
  const RnnResult want =
      dynamic_rnn(gru_cell({some.input, some.recurrent, zeros({15}), zeros({15})}), x);
  Session session{Model(gru_cell({some.input, some.recurrent}))};
  EXPECT_TRUE(same(session.run(x), want));
  EXPECT_TRUE(same(session.run(x), want));
}

TEST(Lstm, ProjectsHButNotC) {
  Weights draw;
  const Cell cell = lstm_cell(draw.recurrent(4, 3, 4, 2), {.projection = draw({2, 4})});
  EXPECT_EQ(to_string(specs_of(dynamic_rnn(cell, zeros({2, 5, 3})).state)),
            "LSTMStateTuple(c=float32[5,4], h=float32[5,2])");
}

TEST(Cells, RefuseWeightsThatDontFit) {
  const Tensor w = zeros({8, 2});
  EXPECT_TRUE(
      throws([&] { gru_cell({w, w}); }, "gru_cell: input weights: expected [3 * units, inputs]"));
  EXPECT_TRUE(throws([&] { lstm_cell({w, zeros({8, 3})}); },
                     "recurrent weights: expected float32[8,2], got float32[8,3]"));
  EXPECT_TRUE(
      throws([&] { lstm_cell({w, w, zeros({8}, DType::float64)}); }, "bias: expected float32[8]"));
  EXPECT_TRUE(throws([&] { lstm_cell({w, w}, {.peepholes = zeros({2, 2})}); }, "peepholes"));
  EXPECT_TRUE(throws([&] { lstm_cell({w, w}, {.cell_clip = kNaN}); }, "clips of 0 or more"));
  EXPECT_TRUE(throws([&] { Linear(w, zeros({2})); }, "Linear: bias: expected float32[8]"));
  EXPECT_TRUE(throws([&] { stack_cells({Linear(w), Linear(w)}); },
                     "the input of cell 1: expected float32[?,2], got float32[?,8]"));
  EXPECT_TRUE(throws([&] { residual_cell(Linear(w)); }, "residual_cell"));
}

TEST(Cells, ABidirectionalOneTakesNoSingleStep) {
  const Cell cell = bidirectional_cell(sum_cell(), sum_cell());
  EXPECT_TRUE(throws([&] { cell(zeros({1, 1}), zero_state(cell, 1)); }, "whole sequence",
                     ErrorCode::unsupported));
  EXPECT_TRUE(
      same(dynamic_rnn(cell, floats({1, 2}, {2, 1, 1})).outputs, floats({1, 3, 3, 2}, {2, 1, 2})));
}

TEST(Cells, DontChangeWithBorrowedWeights) {
  double weight = 2;
  const Tensor borrowed = Tensor::borrow(&weight, {1, 1});
  const Cell cell = stack_cells({Embedding(borrowed), Linear(borrowed),
                                 rnn_cell({borrowed, borrowed}, {Activation::linear()})});
  weight = 0;
  EXPECT_EQ(dynamic_rnn(cell, Tensor::of({0}, {1, 1})).outputs.leaf().item<double>(), 8);
}

struct Doubler {
  static CellSpec spec() { return {.output = per_row({1})}; }
  static Step step(const Tensor& x, const Tensors& state) { return {x * 2, state}; }
};

TEST(CustomCell, MayBeAClass) {
  EXPECT_TRUE(same(dynamic_rnn(Doubler(), counting({2, 2, 1})).outputs, counting({2, 2, 1}) * 2));
}

TEST(CustomCell, IsHeldToItsSpec) {
  const auto step_of = [](const Step& result) {
    const Cell cell(sum_cell().spec(), [=](const Tensors&, const Tensors&) { return result; });
    return [=] { cell(zeros({2, 1}), zeros({2, 1})); };
  };
  EXPECT_TRUE(throws(step_of({zeros({1, 1}), zeros({2, 1})}),
                     "the cell's output: expected float32[2,1], got float32[1,1]"));
  EXPECT_TRUE(throws(step_of({zeros({2, 1}), zeros({2, 1}, DType::int32)}),
                     "the cell's new state: expected float32[2,1]"));
  EXPECT_TRUE(throws([] { Cell({.output = TensorSpec({4, 1})}, Doubler::step); },
                     "expected an unknown batch size"));
}

TEST(Linear, EqualsTheProductAtAnySize) {
  for_each_instruction_set([] {
    Weights draw;
    for (const int64_t outputs : {1, 31, 64, 70}) {
      const Tensor weight = draw({outputs, 9});
      const Linear layer(weight, draw({outputs}));
      EXPECT_EQ(std::pair(layer.inputs(), layer.outputs()), std::pair(int64_t{9}, outputs));
      for (const Tensor& x : {draw({9}), draw({2, 51, 9}), transpose(draw({9, 3})), draw({0, 9})}) {
        const Tensor want = reduce_sum(expand_dims(x, -2) * weight, {.axes = {-1}}) + layer.bias();
        EXPECT_TRUE(near(layer(x), want));
      }
    }
  });
  EXPECT_TRUE(
      throws([] { Linear(zeros({2, 3}))(zeros({2})); }, "expected float32[...,3], got float32[2]"));
}

TEST(TrainableInitialState, RepeatsItsValuesAndKeepsFrozenOnes) {
  Weights draw;
  const Cell cell = lstm_cell(draw.recurrent(4, 1, 2));
  const auto state = [](int64_t batch, float c, float h) {
    return namedtuple("LSTMStateTuple", {{"c", full({batch, 2}, c)}, {"h", full({batch, 2}, h)}});
  };
  TrainableInitialState start(
      cell, {.mask = namedtuple<bool>("LSTMStateTuple", {{"c", false}, {"h", true}}),
             .initializer = [](const TensorSpec& spec) { return full(spec.shape(), 3); }});
  EXPECT_TRUE(same(start(4), state(4, 0, 3)));
  start.assign(state(1, 8, 9));
  EXPECT_TRUE(throws([&] { start.assign(state(2, 1, 1)); }, "values.h: expected float32[1,2]"));
  EXPECT_TRUE(same(start.values(), state(1, 0, 9)));
}

TEST(TrainableInitialState, TrainsNoIntegers) {
  const Tensors values = tuple(zeros({1, 2}), zeros({1}, DType::int32));
  EXPECT_EQ(TrainableInitialState(values).mask(), tuple(true, false));
  EXPECT_TRUE(throws([&] { TrainableInitialState(values, tuple(true, true)); },
                     "mask[1]: int32[1] can't be trained"));
  EXPECT_TRUE(throws([] { TrainableInitialState(zeros({2, 2})); }, "one row"));
}

}  // namespace
}  // namespace nestrnn::test
