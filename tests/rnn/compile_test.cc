#include <thread>

#include "support/cells.h"

namespace nestrnn::test {
namespace {

using A = const Tensors&;

class Compile : public ::testing::Test {
 protected:
  // Its input, output and state are nested, and not all floats. It counts its calls.
  Cell nested() {
    const TensorSpec units = per_row({kUnits});
    const TensorSpec count = per_row({}, DType::int32);
    return {{.output = tuple(units, per_row({}, DType::boolean)),
             .state = dict<TensorSpec>({{"h", units}, {"n", count}, {"past", per_row({2, 5})}})},
            [this](A input, A state) {
              ++calls_;
              const Tensor x = input["x"];
              const Tensor past = concat({slice(state["past"], 1, 1, 2), expand_dims(x, 1)}, 1);
              const Tensor sums = input_(x) + matmul(state["h"], transpose(recurrent_)) +
                                  gather(table_, input["id"]) + input_(reduce_sum(past, 1));
              const Tensor h = tanh(layer_norm(sums));
              const Tensor n = state["n"] + input["id"];
              return Step{tuple(h, greater(n, 9)), dict({{"h", h}, {"n", n}, {"past", past}})};
            }};
  }

  Tensors inputs(int64_t steps, int64_t batch) {
    return dict({{"x", draw_({steps, batch, 5})},
                 {"id", cast(abs(draw_({steps, batch}, 3)), DType::int32)}});
  }

  static Cell on_rows(const std::function<Tensor(const Tensor&)>& function) {
    return {{.output = per_row({4}), .state = per_row({4})}, [=](const Tensor& x, const Tensor& h) {
              const Tensor next = function(x + h);
              return Step{next, next};
            }};
  }

  static constexpr int64_t kUnits = 19;
  Weights draw_;
  Linear input_{draw_({kUnits, 5}), draw_({kUnits})};
  Tensor recurrent_ = draw_({kUnits, kUnits});
  Tensor table_ = draw_({3, kUnits});
  std::atomic<int> calls_{0};
};

TEST_F(Compile, GathersAndSortsByEachRowsOwnValues) {
  const Tensor table = draw_({2, 5, 9});
  const Cell by_example({.output = tuple(per_row({2, 3, 9}), per_row({9, 3, 2}), per_row({4, 3, 2}),
                                         per_row({3}, DType::int64)),
                         .state = per_row({5})},
                        [&](A input, A state) {
                          const Tensor ids = input["ids"];
                          const TopK best = top_k(state.leaf(), 3);
                          return Step{tuple(gather(table, ids, 1), gather(transpose(table), ids, 1),
                                            gather(input["x"], best.indices, 1),
                                            gather(best.indices, minimum(ids, 2))),
                                      sigmoid(reduce_sum(input["x"], {.axes = {0, 2}}))};
                        });
  const Cell compiled = compile(by_example, {.per_example = true});
  const auto make_inputs = [&](int64_t batch, double most) {
    return dict({{"x", draw_({3, batch, 4, 5, 2})},
                 {"ids", cast(abs(draw_({3, batch, 3}, most)), DType::int32)}});
  };
  for (const int64_t batch : {1, 2, 7, 37}) {
    const Tensors x = make_inputs(batch, 5);
    Tensors eager;  // a transform makes it run op by op
    value_and_grad(
        [&](A parameter) {
          eager = dynamic_rnn(compiled, x).outputs;
          return reduce_sum(parameter.leaf());
        },
        floats({1}));
    EXPECT_TRUE(same(dynamic_rnn(compiled, x).outputs, eager));
  }
  EXPECT_TRUE(throws([&] { dynamic_rnn(compiled, make_inputs(37, 6)); },
                     "gather: index 5 is out of range for axis 1 of float32["));
}

TEST_F(Compile, KeepsTheKernelAndPrecisionOfABuiltInCellInside) {
  for (const Precision precision : {Precision::float32, Precision::float16, Precision::int8}) {
    const Cell lstm = lstm_cell(draw_.recurrent(4, kUnits, 24), {.precision = precision});
    const Cell gru = gru_cell(draw_.recurrent(3, 24, 9), {.precision = precision});
    const Cell eager = stack_cells({Embedding(table_), lstm, gru});
    const Cell compiled = compile(eager);
    for (const int64_t batch : {1, 19}) {
      const Tensor ids = inputs(21, batch)["id"];
      EXPECT_TRUE(same(dynamic_rnn(compiled, ids), dynamic_rnn(eager, ids)));
    }
  }
}

TEST_F(Compile, RefusesACellForOneExampleThatReducesAcrossRows) {
  const Cell centred = on_rows([](const Tensor& x) { return x - PforConfig(x).reduce_mean(x); });
  EXPECT_TRUE(
      throws([&] { dynamic_rnn(compile(centred, {.per_example = true}), draw_({2, 3, 4})); },
             "per_example unset"));
}

TEST_F(Compile, SkipsNoBeamsForACellThatMixesRowsAfterItRanOnOne) {
  const Cell mixing = on_rows([](const Tensor& x) { return x - reduce_mean(x, 0); });
  const Cell first = stack_cells({Embedding(draw_({6, 3})), gru_cell(draw_.recurrent(3, 3, 4))});
  const Linear last(draw_({6, 4}, 3));
  const Cell eager = stack_cells({first, mixing, last});
  const Cell compiled = stack_cells({first, compile(mixing), last});
  greedy_decode(compiled, zero_state(compiled, 1),
                {.start_token = 0, .end_token = 1, .max_length = 3});
  const Tensors state = draw_.state_for(eager, 4);
  const BeamSearchOptions options{
      .start_token = 0, .end_token = 1, .max_length = 5, .beam_width = 3};
  EXPECT_TRUE(same(beam_search(compiled, state, options).scores,
                   beam_search(eager, state, options).scores));
}

TEST_F(Compile, GivesTheEagerBitsInAnyBatchLengthAndDirection) {
  const Cell eager = nested();
  const Cell compiled = compile(eager);
  for (const int64_t batch : {0, 1, 3, 37}) {
    for (const int64_t steps : {0, 1, 5, 39}) {
      SCOPED_TRACE(::testing::Message() << batch << " rows, " << steps << " steps");
      const Tensors x = inputs(steps, batch);
      const Tensors start = dynamic_rnn(eager, inputs(2, batch)).state;
      const Tensor lengths = batch > 0 ? mixed_lengths(steps, batch) : Tensor();
      for (const RnnOptions& options : {RnnOptions{},
                                        {.lengths = lengths, .initial_state = start},
                                        {.lengths = lengths, .reverse = true},
                                        {.mask = greater(draw_({steps, batch}), 0)}})
        EXPECT_TRUE(same(dynamic_rnn(compiled, x, options), dynamic_rnn(eager, x, options)));
      const RnnOptions by_rows{.lengths = lengths, .time_major = false};
      EXPECT_TRUE(
          same(Session(Model(compiled), {.threads = 2}).run(transpose_batch_time(x), by_rows),
               dynamic_rnn(eager, transpose_batch_time(x), by_rows)));
    }
  }
}

TEST_F(Compile, CallsTheCellOnceForEachShape) {
  const Cell compiled = compile(nested());
  for (const int64_t steps : {40, 1, 7}) dynamic_rnn(compiled, inputs(steps, 1));
  EXPECT_EQ(calls_, 1);
  for (const int64_t steps : {40, 1, 7})
    dynamic_rnn(compiled, inputs(steps, 6), {.lengths = mixed_lengths(steps, 6)});
  const Tensors step = map_structure([](const Tensor& x) { return squeeze(x, 0); }, inputs(1, 6));
  compiled(step, zero_state(compiled, 6));
  static_rnn(compiled, {step, step});
  EXPECT_EQ(calls_, 2);
}

TEST_F(Compile, ServesStreamsAndTheBatcher) {
  const Tensors x = inputs(23, 5);
  const Tensors whole = dynamic_rnn(nested(), x).outputs;
  const auto part = [](A nest, int64_t row, int64_t begin, int64_t end) {
    return map_structure([&](const Tensor& t) { return slice(unstack(t, 1)[row], 0, begin, end); },
                         nest);
  };
  Batcher batcher{Streams(Model(compile(nested())))};
  for (const auto& [begin, end] : {std::pair(0, 1), {1, 22}, {22, 23}}) {
    std::vector<std::future<Tensors>> answers(5);
    for (int row = 0; row < 5; ++row) {
      answers[row] = batcher.submit({.stream = static_cast<StreamId>(row),
                                     .input = part(x, row, begin, end),
                                     .starts = begin == 0});
    }
    for (int row = 0; row < 5; ++row)
      EXPECT_TRUE(same(answers[row].get(), part(whole, row, begin, end)));
  }
}

TEST_F(Compile, IsSharedByThreads) {
  const Cell compiled = compile(nested());
  const Tensors x = inputs(6, 4);
  const RnnOptions options{.mask = greater(draw_({6, 4}), 0)};
  const RnnResult expected = dynamic_rnn(nested(), x, options);
  std::array<std::jthread, 3> threads;
  for (std::jthread& thread : threads)
    thread = std::jthread([&] { EXPECT_TRUE(same(dynamic_rnn(compiled, x, options), expected)); });
}

TEST_F(Compile, KeepsTheMeaningOfACellWhoseRowsAreNotApart) {
  const Tensor own = draw_({6, 4});
  const std::vector<std::function<Tensor(const Tensor&)>> functions{
      [](const Tensor& x) { return x - reduce_mean(x, 0); },
      [](const Tensor& x) { return x / x.shape(0); },
      [](const Tensor& x) { return x.shape(0) > 2 ? tanh(x) : sigmoid(x); },
      [](const Tensor& x) { return x + slice(x, 0, 0, 1); },
      [](const Tensor& x) { return gather(x, x.shape(0) - 1 - arange(x.shape(0))); },
      [](const Tensor& x) { return x + expand_dims(arange(x.shape(0), DType::float32), 1); },
      [](const Tensor& x) { return reshape(transpose(x), x.shape()); },
      [](const Tensor& x) {
        return reshape(softmax(reshape(x, {x.shape(0) > 1 ? 3 : 1, -1})), x.shape());
      },
      [](const Tensor& x) { return matmul(softmax(matmul(x, transpose(x))), x); },
      [](const Tensor& x) { return cumsum(x, 0); },
      [=](const Tensor& x) { return x * own; },
  };
  const Tensor x = draw_({5, 6, 4});
  for (size_t i = 0; i < functions.size(); ++i) {
    const Cell eager = on_rows(functions[i]);
    const RnnOptions options{.lengths = mixed_lengths(5, 6)};
    EXPECT_TRUE(same(dynamic_rnn(compile(eager), x, options), dynamic_rnn(eager, x, options))) << i;
  }
}

TEST_F(Compile, KeepsAScalarThatAllRowsShare) {
  const Cell eager({.output = per_row({}), .state = TensorSpec({}, DType::float32)},
                   [&](const Tensor& x, const Tensor& time) {
                     ++calls_;
                     return Step{x * time, time + 1};
                   });
  const Tensor x = draw_({9, 2});
  const RnnResult result = dynamic_rnn(compile(eager), x);
  EXPECT_EQ(calls_, 1);
  EXPECT_TRUE(same(result, dynamic_rnn(eager, x)));
}

TEST_F(Compile, TakesStateThatIsConstantSwappedOrPassedOn) {
  const TensorSpec row = per_row({4});
  const Tensor x = draw_({21, 3, 4});
  const std::vector<std::function<Tensors(const Tensor&, A)>> rules{
      [](const Tensor& in, A state) { return tuple(zeros_like(in), state[0] + in); },
      [](const Tensor&, A state) { return tuple(state[1], state[0]); },
      [](const Tensor& in, A state) { return tuple(state[0], in); },
      [](const Tensor& in, A) { return tuple(in, in); }};
  for (const auto& rule : rules) {
    const Cell eager({.output = tuple(row, row), .state = tuple(row, row)},
                     [&](const Tensor& in, A state) {
                       return Step{tuple(state[0] - state[1], state[1]), rule(in, state)};
                     });
    const RnnOptions options{.initial_state = draw_.state_for(eager, 3)};
    EXPECT_TRUE(same(dynamic_rnn(compile(eager), x, options), dynamic_rnn(eager, x, options)));
  }
}

TEST_F(Compile, AddsTheBatchAxisToACellForOneExample) {
  const Cell one = on_rows([](const Tensor& x) { return x - reduce_mean(x) + slice(x, 0, 0, 1); });
  const Cell all =
      on_rows([](const Tensor& x) { return x - reduce_mean(x, 1, true) + slice(x, 1, 0, 1); });
  const Cell compiled = compile(one, {.per_example = true});
  const Tensor x = draw_({6, 3, 4});
  EXPECT_TRUE(same(dynamic_rnn(compiled, x), dynamic_rnn(all, x)));
  const auto gradient = [&](const Cell& cell) {
    const auto loss = [&](A in) { return reduce_sum(tanh(dynamic_rnn(cell, in).outputs)); };
    return value_and_grad(loss, x).gradients;
  };
  EXPECT_TRUE(near(gradient(compiled), gradient(all)));
  EXPECT_TRUE(throws([&] { compile(Cell(input_), {.per_example = true}); }, "step function"));
}

TEST_F(Compile, GivesTheEagerGradientsOfWhatItCaptures) {
  Tensor gain = draw_({4});
  const Cell eager = on_rows([&](const Tensor& x) { return tanh(x * gain); });
  const Cell compiled = compile(eager);
  const Tensor x = draw_({6, 3, 4});
  dynamic_rnn(compiled, x);
  const auto gradient = [&, start = gain](const Cell& cell) {
    const auto loss = [&](const Tensor& parameter) {
      gain = parameter;
      return reduce_sum(dynamic_rnn(cell, x).outputs);
    };
    return value_and_grad(loss, start).gradients;
  };
  EXPECT_TRUE(same(gradient(compiled), gradient(eager)));
}

TEST_F(Compile, SaysWhatToWriteInThePlaceOfWhatItCantTrace) {
  const Tensor x = draw_({2, 3, 4});
  const auto run = [&](const Cell& cell) { return [=] { dynamic_rnn(compile(cell), x); }; };
  const Cell reads = on_rows([](const Tensor& h) { return h * reduce_sum(h).item<float>(); });
  EXPECT_TRUE(throws(run(reads), "as item, data and to_vector do. Choose between values with"));
  const Cell branches = on_rows([](const Tensor& h) {
    return cond(greater(reduce_sum(h), 0), [&] { return h; }, [&] { return -h; }).leaf();
  });
  EXPECT_TRUE(throws(run(branches), "cond needs its condition"));
  const Cell renames({.output = per_row({4}), .state = dict<TensorSpec>({{"h", per_row({4})}})},
                     [](const Tensor& in, A) { return Step{in, dict({{"g", in}})}; });
  EXPECT_TRUE(throws(run(renames), "the cell's new state"));
  EXPECT_TRUE(throws(run(renames), "return a state like the one given"));
  EXPECT_TRUE(throws([&] { compile(bidirectional_cell(reads, reads)); }, "each of its directions"));
}

TEST_F(Compile, LeavesEveryStreamAsItWasWhenAnIndexIsBad) {
  Streams streams{Model(compile(nested()))};
  const std::vector<StreamId> ids{1, 2};
  for (const StreamId id : ids) streams.open(id);
  const Tensors x = inputs(21, 2);
  const Tensor bad = where(equal(reshape(arange(42), {21, 2}), 41), 3, x["id"]);
  EXPECT_TRUE(throws([&] { streams.step(ids, dict({{"x", x["x"]}, {"id", bad}})); }, "3"));
  EXPECT_TRUE(same(streams.step(ids, x), dynamic_rnn(nested(), x).outputs));
}

TEST_F(Compile, TakesTheBodiesOfLoops) {
  const auto body = [&](A v) {
    ++calls_;
    return tuple(v[0] - 1, tanh(v[1] * 2), Tensor());
  };
  const auto goes_on = [](A v) { return greater(v[0], 0); };
  const Tensors start = tuple(full({}, 9, DType::int32), draw_({3}), Tensor());
  const Tensors looped = while_loop(goes_on, compile(body), start);
  EXPECT_EQ(calls_, 1);
  EXPECT_TRUE(same(looped, while_loop(goes_on, body, start)));

  const auto step = [](A sum, A row) { return dict({{"a", sum["a"] * 0.5 + row["a"]}}); };
  const Tensors rows = dict({{"a", draw_({7, 2})}});
  EXPECT_TRUE(same(scan(compile(step), rows), scan(step, rows)));

  const Tensor first = draw_({3, 4});
  const auto feed_back = [&](const Tensor& time, const Tensor& output, A, A) {
    return LoopStep{.finished = greater_equal(time, Tensor::of<int64_t>({2, 5, 0})),
                    .input = output.defined() ? -output * 0.5 : first};
  };
  const auto by_number = [&](int64_t time, A output, A state, A carried) {
    return feed_back(full({}, time, DType::int64), output, state, carried);
  };
  const Cell cell = on_rows([](const Tensor& x) { return tanh(x); });
  EXPECT_TRUE(
      same(raw_rnn(compile(cell), compile(feed_back)).outputs, raw_rnn(cell, by_number).outputs));
}

TEST_F(Compile, TracesAFunctionAgainForAnotherShapeOrStructure) {
  const auto doubled = compile([&](A nest) {
    ++calls_;
    return map_structure([](const Tensor& x) { return x + x; }, nest);
  });
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(same(doubled(floats({1, 2})), floats({2, 4})));
    EXPECT_TRUE(same(doubled(Tensor::of({1, 2})), Tensor::of({2, 4})));
    EXPECT_TRUE(same(doubled(dict({{"a", floats({3, 2})}})), dict({{"a", floats({6, 4})}})));
    EXPECT_TRUE(same(doubled(transpose(counting({2, 3}))), transpose(counting({2, 3})) * 2));
  }
  EXPECT_EQ(calls_, 4);
}

// A cell of one's own keeps its whole batch, since it may hold something for each row.
TEST_F(Compile, DecodersGiveTheSameOnceFinishedRowsLeaveTheBatch) {
  constexpr int64_t kBatch = 21;
  const Cell attend = attention_cell(gru_cell(draw_.recurrent(3, 10, 6)), draw_({kBatch, 4, 6}, 3));
  const Cell head = compile(Cell({.output = per_row({5})},
                                 [layer = Linear(draw_({5, 6}, 2)), this](const Tensor& x, A none) {
                                   ++calls_;
                                   return Step{layer(x), none};
                                 }));
  const Cell decoder = stack_cells({Embedding(draw_({5, 4})), attend, head});
  const Cell opaque(decoder.spec(), [&](A ids, A state) { return decoder(ids, state); });
  const Tensors start = draw_.state_for(decoder, kBatch);
  const auto all = [](const Decoded& d) { return tuple(d.ids, d.lengths, d.scores, d.finished); };
  for (const int64_t end : {0, 1, 2}) {
    const GreedyDecodeOptions greedy{.start_token = 4, .end_token = end, .max_length = 12};
    EXPECT_TRUE(same(all(greedy_decode(decoder, start, greedy)),
                     all(greedy_decode(opaque, start, greedy))));
    const BeamSearchOptions beams{4, end, 12, 3, 2, 0.6};
    EXPECT_TRUE(
        same(all(beam_search(decoder, start, beams)), all(beam_search(opaque, start, beams))));
  }
  EXPECT_GT(calls_, 5) << "the head should have met smaller batches";
}

}  // namespace
}  // namespace nestrnn::test
