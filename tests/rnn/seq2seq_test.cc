#include <algorithm>
#include <cmath>

#include "support/decoder.h"

namespace nestrnn::test {
namespace {

TEST(Bridges, MakeADecodersState) {
  const Tensors encoder = tuple(floats({1, 2}, {1, 2}), floats({3}, {1, 1, 1}));
  const Nest<TensorSpec> specs = dict<TensorSpec>({{"a", per_row({2})}, {"b", per_row({1, 1})}});
  EXPECT_TRUE(same(zero_bridge(encoder, specs), zero_state(specs, 1)));
  EXPECT_TRUE(
      same(pass_through_bridge(encoder, specs), dict({{"a", encoder[0]}, {"b", encoder[1]}})));
  const Linear backwards(floats({0, 0, 1, 0, -1, 0, 1, 0, 0}, {3, 3}));
  EXPECT_TRUE(same(dense_bridge(encoder, specs, backwards, Activation::relu()),
                   dict({{"a", floats({3, 0}, {1, 2})}, {"b", floats({1}, {1, 1, 1})}})));
  EXPECT_TRUE(throws([&] { pass_through_bridge(tuple(encoder[1], encoder[0]), specs); },
                     "decoder_state.a: expected float32[1,2]"));
  EXPECT_TRUE(
      throws([&] { dense_bridge(encoder, specs, Linear(zeros({4, 3}))); }, "dense_bridge: split"));
}

TEST(Attention, WeighsOnlyTheMemoryThatARowHas) {
  // The query is the input, which is 2, and the memory is its own keys.
  const Cell first_feature = Linear(floats({1, 0}, {1, 2}));
  const Tensor memory = floats({1, 0, kNaN, kNaN, kNaN, kNaN}, {2, 3, 1});
  const auto weight_of_first = [&](AttentionOptions options) {
    options.memory_lengths = Tensor::of({2, 0});
    const Cell cell = attention_cell(first_feature, memory, options);
    const Step step = cell(full({2, 1}, 2), zero_state(cell, 2));
    const float weight = step.output.leaf().to_vector<float>()[0];
    EXPECT_TRUE(near(step.state["alignments"], floats({weight, 1 - weight, 0, 0, 0, 0}, {2, 3})));
    EXPECT_TRUE(same(step.state["attention"], floats({weight, 0}, {2, 1})));
    return weight;
  };
  const auto logistic = [](double x) { return 1 / (1 + std::exp(-x)); };
  EXPECT_NEAR(weight_of_first({.scale = 0.5}), logistic(1), 1e-6);
  EXPECT_NEAR(weight_of_first({.score_vector = floats({3})}),
              logistic(3 * (std::tanh(3) - std::tanh(2))), 1e-6);
  const Linear doubling(floats({2}, {1, 1}));
  EXPECT_NEAR(weight_of_first({.memory_layer = doubling, .query_layer = doubling, .scale = 0.25}),
              logistic(2), 1e-6);
}

TEST(Decoding, GathersEveryLeafOfAnAttentionState) {
  const Cell cell = attention_cell(sum_cell(), zeros({3, 1, 1}));
  const auto state = [&](const Tensor& rows) {
    return map_structure([&](const TensorSpec&) { return rows; }, cell.spec().state);
  };
  EXPECT_TRUE(same(gather_states(state(floats({10, 20, 30}, {3, 1})), Tensor::of({2, 0, 0})),
                   state(floats({30, 10, 10}, {3, 1}))));
}

class Decoders : public ::testing::Test {
 protected:
  static constexpr int64_t kEnd = 1;
  static constexpr int64_t kVocabulary = 3;

  struct Hypothesis {
    std::vector<int64_t> ids;
    double score;
  };

  // Adds every way to go on from `so_far`, for one row.
  void explore(const Cell& cell, const Tensors& state, const Hypothesis& so_far, double penalty,
               std::vector<Hypothesis>& all) const {
    const Step step = cell(Tensor::of({so_far.ids.empty() ? 0 : so_far.ids.back()}), state);
    const std::vector<double> likelihoods = log_softmax(step.output).to_vector<double>();
    for (int64_t id = 0; id < kVocabulary; ++id) {
      Hypothesis next{so_far.ids, so_far.score + likelihoods[id]};
      next.ids.push_back(id);
      if (id != kEnd && next.ids.size() < 4) {
        explore(cell, step.state, next, penalty, all);
        continue;
      }
      next.score /= std::pow((5.0 + static_cast<double>(next.ids.size())) / 6, penalty);
      next.ids.resize(4, kEnd);
      all.push_back(next);
    }
  }

  Cell decoder(int64_t first, int64_t end) const {
    Weights draw(DType::float64);
    return attending_decoder(draw, kVocabulary, slice(memory_, 0, first, end),
                             slice(Tensor::of({4, 1, 3, 2, 4, 0}), 0, first, end));
  }

  Tensor memory_ = Random(2, DType::float64).normal({6, 4, 3});
  Cell decoder_ = decoder(0, 6);
  Tensors state_ = Weights(DType::float64).state_for(decoder_, 6);
};

TEST_F(Decoders, AWideBeamIsAnExhaustiveSearch) {
  for (const double penalty : {0.0, 1.5}) {
    const Decoded found = beam_search(decoder_, state_,
                                      {.start_token = 0,
                                       .end_token = kEnd,
                                       .max_length = 4,
                                       .beam_width = 33,
                                       .n_best = 33,
                                       .length_penalty = penalty});
    for (int64_t row = 0; row < 6; ++row) {
      std::vector<Hypothesis> all;
      explore(decoder(row, row + 1), row_of(state_, 0, row), {{}, 0}, penalty, all);
      std::ranges::sort(all, std::greater<>(), &Hypothesis::score);
      ASSERT_EQ(all.size(), 31);
      all.resize(33, {std::vector(4, kEnd), -kInfinity});
      for (int64_t n = 0; n < 33; ++n) {
        const auto entry = [&](const Tensor& x) { return unstack(unstack(x)[row])[n]; };
        const auto length = std::ranges::find(all[n].ids, kEnd) - all[n].ids.begin();
        ASSERT_EQ(entry(found.ids).to_vector<int64_t>(), all[n].ids);
        ASSERT_TRUE(near(entry(found.scores), full({}, all[n].score, DType::float64), 1e-12));
        ASSERT_EQ(entry(found.lengths).item<int64_t>(), length);
        ASSERT_EQ(entry(found.finished).item<bool>(), n < 31 && length < 4);
      }
    }
  }
}

TEST_F(Decoders, ShowAnObserverTheStepsThatLeadToTheResult) {
  std::vector<BeamStep> steps;
  const auto keep = [&](const BeamStep& step) { steps.push_back(step); };
  const Decoded found = beam_search(
      decoder(0, 1), row_of(state_, 0, 0),
      {.start_token = 0, .end_token = kEnd, .max_length = 4, .beam_width = 3, .observer = keep});
  ASSERT_EQ(std::ssize(steps), found.ids.shape(2));
  EXPECT_TRUE(same(slice(steps.back().scores, 1, 0, 1), found.scores));
  const std::vector<int64_t> best = found.ids.to_vector<int64_t>();
  for (int64_t t = std::ssize(steps), beam = 0; t-- > 0;) {
    EXPECT_EQ(steps[t].time, t + 1);
    EXPECT_EQ(steps[t].ids.to_vector<int64_t>()[beam], best[t]);
    beam = steps[t].parents.to_vector<int64_t>()[beam];
  }
}

// Under a transform the same searches run op by op.
TEST(Decoding, RunsAsPlansWithTheBitsOfEagerOps) {
  std::string log;
  set_log_sink([&](LogLevel, std::string_view line) { log += std::string(line) + '\n'; });
  for (const int64_t batch : {1, 3, 21}) {
    Weights draw(DType::float32);
    const Cell cell = attending_decoder(draw, 11, draw({batch, 4, 3}), {});
    const Tensors state = draw.state_for(cell, batch);
    const auto search = [&] {
      const auto as_nest = [](const Decoded& x) {
        return tuple(x.ids, x.lengths, x.scores, x.finished);
      };
      BeamSearchOptions options{
          .start_token = 0, .end_token = 5, .max_length = 9, .beam_width = 3, .n_best = 3};
      const Tensors plain = as_nest(beam_search(cell, state, options));
      options.length_penalty = 0.7;
      return tuple(
          plain, as_nest(beam_search(cell, state, options)),
          as_nest(greedy_decode(cell, state, {.start_token = 0, .end_token = 5, .max_length = 9})));
    };
    Tensors eager;
    value_and_grad(
        [&](const Tensors& x) {
          eager = search();
          return reduce_sum(x.leaf());
        },
        floats({1}));
    EXPECT_TRUE(same(search(), eager));
  }
  set_log_sink({});
  // One for each search, whatever the batch.
  EXPECT_EQ(std::ranges::count(log, '\n'), 3) << log;
  EXPECT_EQ(log.find("eagerly"), std::string::npos) << log;
}

TEST_F(Decoders, ABeamOfOneIsGreedy) {
  for (const int64_t end : {0, 1, 2}) {
    const Decoded greedy =
        greedy_decode(decoder_, state_, {.start_token = 0, .end_token = end, .max_length = 6});
    const Decoded beam = beam_search(
        decoder_, state_, {.start_token = 0, .end_token = end, .max_length = 6, .beam_width = 1});
    const auto only = [](const Tensor& x) { return squeeze(x, 1); };
    EXPECT_TRUE(near(map_structure(only, tuple(beam.ids, beam.lengths, beam.scores, beam.finished)),
                     tuple(greedy.ids, greedy.lengths, greedy.scores, greedy.finished), 1e-12));
  }
}

TEST_F(Decoders, ARowDecodesAsItDoesAlone) {
  for (const int64_t end : {0, 1, 2}) {
    const BeamSearchOptions options{
        .start_token = 0, .end_token = end, .max_length = 9, .beam_width = 2, .n_best = 2};
    const Decoded all = beam_search(decoder_, state_, options);
    for (int64_t row = 0; row < 6; ++row) {
      const Decoded alone = beam_search(decoder(row, row + 1), row_of(state_, 0, row), options);
      EXPECT_TRUE(near(row_of(tuple(slice(all.ids, 2, 0, alone.ids.shape(2)), all.scores), 0, row),
                       tuple(alone.ids, alone.scores), 1e-12));
    }
  }
}

TEST(Decoding, DropsFinishedRowsThroughAResidualCell) {
  Weights draw;
  const Cell decoder =
      stack_cells({Embedding(draw({4, 6})), residual_cell(lstm_cell(draw.recurrent(4, 6, 6))),
                   Linear(draw({4, 6}, 3))});
  const Tensors state = map_structure([&](const Tensor& zero) { return draw(zero.shape(), 3); },
                                      zero_state(decoder, 24));
  for (const int64_t end : {0, 1, 2, 3}) {
    const BeamSearchOptions options{
        .start_token = 0, .end_token = end, .max_length = 9, .beam_width = 3};
    const Decoded all = beam_search(decoder, state, options);
    for (int64_t row = 0; row < 24; ++row) {
      const Decoded alone = beam_search(decoder, row_of(state, 0, row), options);
      EXPECT_TRUE(near(row_of(tuple(slice(all.ids, 2, 0, alone.ids.shape(2)), all.scores), 0, row),
                       tuple(alone.ids, alone.scores)));
    }
  }
}

TEST_F(Decoders, TakeNoStepsAndRefuseBadOptions) {
  EXPECT_TRUE(
      throws([&] { greedy_decode(decoder_, state_, {.end_token = 1}); }, "expected a start_token"));
  EXPECT_EQ(beam_search(decoder_, state_, {.start_token = 0, .end_token = 0, .max_length = 0})
                .ids.shape(),
            (Shape{6, 1, 0}));
  EXPECT_EQ(greedy_decode(decoder_, state_, {.start_token = 0, .end_token = 0, .max_length = 0})
                .ids.shape(),
            (Shape{6, 0}));
  EXPECT_TRUE(throws(
      [&] {
        beam_search(decoder_, state_,
                    {.start_token = 0, .end_token = 0, .beam_width = 2, .n_best = 3});
      },
      "n_best <= beam_width"));
  EXPECT_TRUE(throws([&] { greedy_decode(decoder_, state_, {.start_token = 0, .end_token = 3}); },
                     "end_token 3 is out of range"));
}

TEST(Decoding, RefusesAScalarLeafWithItsPath) {
  const Cell cell({.output = per_row({2}),
                   .state = dict<TensorSpec>({{"h", per_row({2})}, {"time", TensorSpec()}})},
                  [](const Tensors&, const Tensors& state) { return Step{state["h"], state}; });
  EXPECT_TRUE(throws([&] { beam_search(cell, zero_state(cell, 2), {0, 0}); },
                     "states.time: expected a tensor with rows"));
}

TEST(Mask, SkipsAStepBeforeBetweenOrAfter) {
  const Tensor x = floats({kNaN, 1, 2, 1, kNaN, 2, 1, 2, kNaN}, {3, 3, 1});
  const Tensor mask = squeeze(equal(x, x), 2);
  EXPECT_TRUE(same(dynamic_rnn(sum_cell(), x, {.time_major = false, .mask = mask}),
                   {floats({0, 1, 3, 1, 0, 3, 1, 3, 0}, {3, 3, 1}), full({3, 1}, 3)}));
  EXPECT_TRUE(
      same(dynamic_rnn(sum_cell(), x, {.time_major = false, .reverse = true, .mask = mask}).outputs,
           floats({0, 3, 2, 3, 0, 2, 3, 2, 0}, {3, 3, 1})));
  EXPECT_TRUE(throws([&] { dynamic_rnn(sum_cell(), x, {.lengths = arange(3), .mask = mask}); },
                     "got both"));
  EXPECT_TRUE(throws([&] { dynamic_rnn(sum_cell(), x, {.mask = x}); }, "mask: expected bool[3,3]"));
}

TEST(Mask, GivesBuiltInCellsTheBitsOfTheStepsThatAreLeft) {
  for (const BuiltIn& kind : built_in_cells()) {
    Weights draw;
    const Cell cell = kind.make(draw, 3, 5);
    const Tensor x = draw({5, 1, 3});
    const Tensor kept = Tensor::of({1, 2, 4});
    const RnnResult masked =
        dynamic_rnn(cell, x, {.mask = Tensor::of({false, true, true, false, true}, {5, 1})});
    EXPECT_TRUE(
        same({gather(masked.outputs, kept), masked.state}, dynamic_rnn(cell, gather(x, kept))))
        << kind.name;
  }
}

}  // namespace
}  // namespace nestrnn::test
