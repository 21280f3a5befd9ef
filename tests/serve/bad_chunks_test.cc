// Chunks that hold NaN, or have a shape that the model can't take.
#include "serve/c_handles.h"
#include "serve/streaming.h"
#include "support/stream_graphs.h"

namespace nestrnn::test {
namespace {

struct Subject {
  std::string name;
  Model model;
  Shape frame;

  // [steps, streams, ...], with NaN in one step of the last stream unless that step is negative.
  Tensors chunk(int64_t steps, int64_t streams, int64_t bad_step = -1) const {
    Tensor x = Weights()(frame.with_axis(0, streams).with_axis(0, steps));
    if (bad_step >= 0)
      x.mutable_data<float>()[((bad_step + 1) * streams * frame.elements()) - 1] = kNaN;
    return model.input_names()[0] == "x" ? dict({{"x", x}}) : Tensors(x);
  }
};

// One for each way in which state is stored.
std::vector<Subject> subjects() {
  const Cell custom(
      {per_row({3}), per_row({3}), per_row({3})},
      [](const Tensor& x, const Tensors& state) { return Step{x, state.leaf() + x}; });
  std::vector<Subject> all{{"fused", small_model(), {3}},
                           {"eager", Model(custom, {"eager"}), {3}},
                           {"compiled", Model(compile(custom), {"compiled"}), {3}}};
  for (const char* name : {"recurrent", "ring"}) {
    const StreamGraph& graph = stream_graph(name);
    all.push_back({name, Model::load_bytes(graph.model, stream_graph_options()), graph.input});
  }
  return all;
}

TEST(NaN, IsCountedUntilItsStreamIsResetOrClosed) {
  for (const Subject& subject : subjects()) {
    SCOPED_TRACE(subject.name);
    Streams streams(subject.model);
    for (const StreamId id : {1, 2}) streams.open(id);
    streams.step(Ids{1, 2}, subject.chunk(4, 2));
    EXPECT_EQ(streams.count_nan(), 0);
    streams.step(Ids{1, 2}, subject.chunk(1, 2, 0));
    EXPECT_EQ(streams.count_nan(), 1);
    streams.step(Ids{1, 2}, subject.chunk(1, 2), Tensor::of({1, 0}));
    EXPECT_EQ(streams.count_nan(), 1);
    streams.fork(2, 3);
    const ArrayFile moved = streams.export_and_close(Ids{2});
    EXPECT_EQ(streams.count_nan(), 1);
    streams.import_state(moved);
    EXPECT_EQ(streams.count_nan(), 2);
    streams.reset(3);
    streams.finish(Ids{2}, subject.chunk(1, 1));
    EXPECT_EQ(streams.count_nan(), 0);
  }
}

TEST(NaN, FailsItsChunkAndLeavesTheEarlierStateIfItIsRejected) {
  for (const Subject& subject : subjects()) {
    for (const auto& [steps, bad_step] : {std::pair(1, 0), {3, 0}, {4, 1}, {5, 4}}) {
      SCOPED_TRACE(subject.name + ", steps: " + std::to_string(steps));
      Streams streams(subject.model, {.reject_nan = true});
      for (const StreamId id : {1, 2}) streams.open(id);
      streams.step(Ids{1, 2}, subject.chunk(2, 2));
      const std::string before = to_safetensors(streams.export_state(Ids{1, 2}));
      const Tensors bad = subject.chunk(steps, 2, bad_step);
      EXPECT_TRUE(
          throws([&] { streams.step(Ids{1, 2}, bad); }, "stream 2: this chunk would put NaN"));
      EXPECT_EQ(to_safetensors(streams.export_state(Ids{1, 2})), before);
      EXPECT_EQ(streams.count_nan(), 0);
    }
  }
}

TEST(NaN, FailsOneChunkOfABatch) {
  const Model model = small_model();
  Batcher batcher(Streams(model, {.reject_nan = true}),
                  {.max_batch = 2, .max_wait = std::chrono::hours(1)});
  const Tensor x = Weights()({2, 3});
  auto good = batcher.submit({1, x, true});
  auto bad = batcher.submit({2, x * kNaN, true});
  EXPECT_TRUE(same(good.get(), run_alone(model, x)));
  EXPECT_TRUE(throws([&] { bad.get(); }, "reject_nan"));
}

TEST(NaN, IsFoundInEveryKindOfFloatAndIsNotInfinity) {
  for (const DType dtype : {DType::float32, DType::float64, DType::float16, DType::bfloat16}) {
    const Cell keep({per_row({}), per_row({}), per_row({}, dtype)},
                    [=](const Tensor& x, const Tensors&) { return Step{x, cast(x, dtype)}; });
    Streams streams{Model(keep)};
    for (const StreamId id : {1, 2, 3, 4}) streams.open(id);
    streams.step(Ids{1, 2, 3, 4}, floats({kInfinity, kNaN, -kInfinity, -kNaN}, {1, 4}));
    EXPECT_EQ(streams.count_nan(), 2) << to_string(dtype);
  }
}

TEST_F(CApi, CountsOrRejectsNaN) {
  const Tensor x = x_ * kNaN;
  CTensor input;
  lend(x, input);
  const nestrnn_call call = call_of(input, output_);
  const std::array<uint64_t, 2> ids{1, 2};
  nestrnn_streams_options options{};
  options.reject_nan = 1;
  // The first version of the struct ends before that field.
  for (const bool rejects : {true, false}) {
    options.struct_size = rejects ? sizeof(options) : offsetof(nestrnn_streams_options, reject_nan);
    CStreams streams;
    ASSERT_TRUE(ok(nestrnn_streams_create(model_.get, &options, &streams.get)));
    for (const uint64_t id : ids) ASSERT_TRUE(ok(nestrnn_streams_open(streams.get, id)));
    EXPECT_TRUE(gives(nestrnn_streams_step(streams.get, ids.data(), 2, &call),
                      rejects ? NESTRNN_ERROR_INVALID_ARGUMENT : NESTRNN_OK));
    size_t count = 9;
    ASSERT_TRUE(ok(nestrnn_streams_count_nan(streams.get, &count)));
    EXPECT_EQ(count, rejects ? 0 : 2);
  }
}

// The graph declares any size, and its weights take only one.
TEST(WrongShape, IsRefusedBySubmit) {
  GraphWriter graph;
  graph.input("x", {1, kUnknown}).constant("w", counting({3, 1})).output("y", {1, 1});
  Batcher batcher(Streams(Model::load_bytes(graph.node("MatMul", {"x", "w"}, {"y"}).model())));
  for (const int64_t steps : {1, 1, 2}) {
    EXPECT_TRUE(throws([&] { batcher.submit({1, dict({{"x", zeros({steps, 1, 4})}}), true}); },
                       "the model can't take steps of float32[1,4]: MatMul node 'y'"));
    EXPECT_TRUE(same(batcher.submit({1, dict({{"x", full({steps, 1, 3}, 1)}}), true}).get()["y"],
                     full({steps, 1, 1}, 3)));
  }
  EXPECT_EQ(batcher.counters().failed, 0);
}

}  // namespace
}  // namespace nestrnn::test
