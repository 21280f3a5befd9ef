// A stream's end brings out what a model with a delay still holds.
#include "serve/c_handles.h"
#include "serve/streaming.h"
#include "support/timed_graphs.h"

namespace nestrnn::test {
namespace {

// Calls of one step, for a batcher.
Tensor calls(std::initializer_list<float> values) {
  return floats(values, {std::ssize(values), 1, 1, 1});
}

Tensors one_stream(const Tensor& x) { return dict({{"x", expand_dims(x, 1)}}); }
Tensor flat(const Tensor& x) { return reshape(x, {x.size()}); }

class Flush : public GraphTest {
 protected:
  std::filesystem::path file_ = put("sum.onnx", moving_sum().model());
  Model model_ = Model::load(file_, {.carry_state = true});
  Streams streams_{model_};
};

TEST_F(Flush, IsToldByTheModel) {
  const Timing& timing = model_.timing();
  EXPECT_EQ(timing.delay, 2);
  EXPECT_EQ(timing.inputs.at("x"), 2);
  EXPECT_EQ(timing.outputs.at("y").delay, 2);
  EXPECT_EQ(small_model().timing().delay, 0);
}

TEST_F(Flush, AddsEnoughCallsAndCloses) {
  streams_.open(1);
  EXPECT_TRUE(
      same(flat(streams_.step(Ids{1}, one_stream(calls({1, 2, 4})))["y"]), floats({0, 0, 7})));
  streams_.fork(1, 2);
  streams_.fork(1, 3);
  EXPECT_TRUE(
      same(flat(streams_.finish(Ids{1}, one_stream(calls({8})))["y"]), floats({15, 15, 14})));
  EXPECT_TRUE(same(flat(streams_.finish(Ids{2}, one_stream(calls({})))["y"]), floats({7, 7})));
  EXPECT_TRUE(same(streams_.finish(Ids{3}, one_stream(floats({8, 16, 32}, {1, 1, 1, 3})))["y"],
                   floats({15, 31, 62, 60, 56, 0}, {2, 1, 1, 1, 3})));
  EXPECT_EQ(streams_.size(), 0);
}

TEST_F(Flush, AddsNothingWithNoDelay) {
  const Model model = small_model();
  Streams streams(model);
  streams.open(1);
  const Tensor x = Weights()({4, 1, 3});
  EXPECT_TRUE(same(streams.finish(Ids{1}, x), dynamic_rnn(model.cell(), x).outputs));
  EXPECT_FALSE(streams.contains(1));
}

TEST_F(Flush, ChangesNoStreamIfItFails) {
  streams_.open(1);
  const Tensors x = one_stream(calls({1, 2, 4}));
  streams_.step(Ids{1}, x);
  const Tensors before = as_nest(streams_.export_state().arrays);
  const auto fails = [&](const Tensors& inputs, const Tensor& lengths, const std::string& text) {
    return throws([&] { streams_.finish(Ids{1}, inputs, lengths); }, text);
  };
  EXPECT_TRUE(fails(x, Tensor::of({4}), "length"));
  EXPECT_TRUE(fails(dict({{"x", zeros({1, 1})}}), {}, "inputs"));
  EXPECT_TRUE(fails(one_stream(zeros({1, 1, 1, 0})), {}, "a step or more"));
  EXPECT_TRUE(throws([&] { streams_.finish(Ids{1, 2}, x); }, "2", ErrorCode::not_found));
  EXPECT_TRUE(same(as_nest(streams_.export_state().arrays), before));
}

TEST_F(Flush, RepeatsEachRowsLastInputWithNoTimeAxis) {
  GraphWriter graph;
  graph.input("x", {1, 1, -1}).input("gain", {}).constant("ones", full({1, 1, 3}, 1));
  graph.node("Conv", {"x", "ones"}, {"sum"}, {{"pads", std::vector<int64_t>{1, 1}}});
  graph.node("Mul", {"sum", "gain"}, {"y"}).output("y", {1, 1, -1});
  Streams streams(Model::load(put("gain.onnx", graph.model()), {.carry_state = true}));
  streams.open(1);
  streams.open(2);
  const Tensors inputs = dict({{"x", floats({1, 4, 2, kNaN}, {2, 2, 1, 1, 1})},
                               {"gain", floats({10, 100, 10, kNaN}, {2, 2})}});
  EXPECT_TRUE(throws([&] { streams.finish(Ids{1, 2}, inputs, Tensor::of({2, 0})); },
                     "gain has no time axis"));
  EXPECT_TRUE(same(flat(streams.finish(Ids{1, 2}, inputs, Tensor::of({2, 1}))["y"]),
                   floats({0, 0, 30, 400, 30, 0})));
}

TEST_F(Flush, SharesABatchWithStreamsThatGoOn) {
  Batcher batcher(streams_, {.max_batch = 3, .max_wait = std::chrono::hours(1)});
  const auto submit = [&](StreamId id, const Tensor& x, bool starts, bool ends) {
    return batcher.submit({id, dict({{"x", x}}), starts, ends});
  };
  std::array answers{
      submit(1, calls({1, 2, 4}), true, false), submit(2, calls({1, 2}), true, true),
      submit(3, calls({5}), true, false),       submit(1, calls({8}), false, true),
      submit(2, calls({}), true, true),         submit(3, calls({1, 1}), false, false)};
  batcher.shutdown();
  EXPECT_EQ(batcher.counters().batches, 2);
  const std::array expected{floats({0, 0, 7}),    floats({0, 0, 3, 3}), floats({0}),
                            floats({15, 15, 14}), floats({0, 0}),       floats({0, 7})};
  for (size_t i = 0; i < answers.size(); ++i)
    EXPECT_TRUE(same(flat(answers[i].get()["y"]), expected[i])) << i;
  EXPECT_EQ(streams_.ids(), Ids{3});
}

TEST_F(Flush, IsToldAndDoneInC) {
  nestrnn_load_options options{};
  options.struct_size = sizeof(options);
  options.carry_state = 1;
  CModel model;
  ASSERT_TRUE(ok(nestrnn_model_load(file_.c_str(), &options, &model.get)));
  nestrnn_timing_info timing{sizeof(timing), 0, 0};
  ASSERT_TRUE(ok(nestrnn_model_timing(model.get, &timing)));
  EXPECT_EQ(std::tie(timing.chunk_multiple, timing.delay), std::tuple(1, 2));
  nestrnn_leaf_timing_info leaf{sizeof(leaf), 0, 0, 0};
  ASSERT_TRUE(ok(nestrnn_model_leaf_timing(model.get, NESTRNN_ROLE_OUTPUT, 0, &leaf)));
  EXPECT_EQ(std::tie(leaf.axis, leaf.delay, leaf.extra), std::tuple(2, 2, 0));
  ASSERT_TRUE(ok(nestrnn_model_leaf_timing(model.get, NESTRNN_ROLE_INPUT, 0, &leaf)));
  EXPECT_EQ(std::tie(leaf.axis, leaf.delay), std::tuple(2, 0));
  EXPECT_TRUE(gives(nestrnn_model_leaf_timing(model.get, NESTRNN_ROLE_STATE, 0, &leaf),
                    NESTRNN_ERROR_INVALID_ARGUMENT, "role"));
  EXPECT_TRUE(gives(nestrnn_model_leaf_timing(model.get, NESTRNN_ROLE_INPUT, 1, &leaf),
                    NESTRNN_ERROR_INVALID_ARGUMENT, "index"));

  CStreams streams;
  CTensor input;
  CTensor output;
  const Tensor x = floats({1, 2}, {2, 1, 1, 1, 1});
  lend(x, input);
  const nestrnn_call call = call_of(input, output);
  const uint64_t id = 1;
  ASSERT_TRUE(ok(nestrnn_streams_create(model.get, nullptr, &streams.get)));
  ASSERT_TRUE(ok(nestrnn_streams_open(streams.get, id)));
  ASSERT_TRUE(ok(nestrnn_streams_finish(streams.get, &id, 1, &call)));
  EXPECT_TRUE(same(floats_in(output.get), floats({0, 0, 3, 3}, {4, 1, 1, 1, 1})));
  EXPECT_TRUE(gives(nestrnn_streams_finish(streams.get, &id, 1, &call), NESTRNN_ERROR_NOT_FOUND));
}

}  // namespace
}  // namespace nestrnn::test
