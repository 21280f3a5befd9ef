// What one stream of a graph sends has no effect on the others in its batch.
#include <algorithm>
#include <numeric>

#include "support/cells.h"
#include "support/dice.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

using Ids = std::vector<StreamId>;
using Ints = std::vector<int64_t>;

// A full tile of 16 streams, and part of another.
constexpr int64_t kStreams = 21;

Tensor integers(std::initializer_list<int64_t> values) { return Tensor::of(values); }

Ids open_streams(Streams& streams, int64_t count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  for (const StreamId id : ids) streams.open(id);
  return ids;
}

Tensors state_of(const Streams& streams, const Ids& ids) {
  return as_nest(streams.export_state(ids).arrays);
}

// x [steps, streams, ...], with every element of one stream's last step set to `value`.
Tensor with_last_step(const Tensor& x, int64_t stream, double value) {
  Tensor position = counting({x.shape(0), x.shape(1)});
  while (position.rank() < x.rank()) position = expand_dims(position, -1);
  return where(equal(position, (x.shape(0) - 1) * x.shape(1) + stream), value, x);
}

// Steps all streams together, and compares each one's outputs and state with its run alone.
void expect_as_alone(const Model& model, const std::vector<Tensors>& chunks) {
  Streams together(model);
  Streams alone(model);
  const Ids ids = open_streams(together, chunks[0].leaves()[0].shape(1));
  open_streams(alone, std::ssize(ids));
  for (const Tensors& chunk : chunks) {
    const Tensors outputs = together.step(ids, chunk);
    for (const StreamId id : ids) {
      const auto row = static_cast<int64_t>(id);
      ASSERT_TRUE(same(row_of(outputs, 1, row), alone.step(Ids{id}, row_of(chunk, 1, row))))
          << "stream " << id;
    }
    ASSERT_TRUE(same(state_of(together, ids), state_of(alone, ids)));
  }
}

// A cache that shifts, a convolution, a GRU, normalisations and a branch. `id` picks one of 5 rows
// with `op`. The updates of `cache` and `count` come before that node, and don't depend on it.
GraphWriter denoiser(const std::string& op) {
  Weights draw;
  GraphWriter graph;
  graph.input("x", {1, 3, 1}).input("id", {1, 1}, DType::int64);
  graph.input("cache", {1, 3, 2}).input("h", {1, 1, 5}).input("count", {1}, DType::int64);
  graph.constant("one", integers({1})).constant("two", integers({2}));
  graph.constant("three", integers({3})).constant("zero", zeros({}));
  graph.node("Add", {"count", "one"}, {"count_out"})
      .node("Concat", {"cache", "x"}, {"window"}, {{"axis", 2}})
      .node("Slice", {"window", "one", "three", "two"}, {"cache_out"});

  graph.constant("taps", draw({5, 3, 3})).constant("w", draw({1, 15, 5}));
  graph.constant("r", draw({1, 15, 5})).constant("scale", draw({5}));
  graph.node("Conv", {"window", "taps"}, {"features"})
      .node("Transpose", {"features"}, {"frame"}, {{"perm", Ints{2, 0, 1}}})
      .node("GRU", {"frame", "w", "r", "", "", "h"}, {"", "h_out"}, {{"hidden_size", 5}})
      .node("Add", {"h_out", "frame"}, {"sum"})
      .node("LayerNormalization", {"sum", "scale"}, {"normal"});

  GraphWriter loud;
  loud.node("Softmax", {"normal"}, {"soft"}).output("soft", {1, 1, 5});
  GraphWriter quiet;
  quiet.node("Neg", {"normal"}, {"negated"}).output("negated", {1, 1, 5});
  graph.constant("column", integers({5, 1})).constant("update", draw({1, 1}));
  graph.node("ReduceMax", {"x"}, {"peak"}, {{"keepdims", 0}})
      .node("Greater", {"peak", "zero"}, {"is_loud"})
      .node("If", {"is_loud"}, {"mask"}, {{"then_branch", &loud}, {"else_branch", &quiet}})
      .node("Reshape", {"mask", "column"}, {"rows"});

  GraphWriter::Names inputs{"rows", "id"};
  if (op.starts_with("Scatter")) inputs.emplace_back("update");
  graph.node(op, inputs, {"picked"}).node("ReduceSum", {"picked"}, {"total"}, {{"keepdims", 0}});
  graph.node("Add", {"mask", "total"}, {"y"}).output("y", {1, 1, 5});
  graph.output("cache_out", {1, 3, 2}).output("h_out", {1, 1, 5});
  return graph.output("count_out", {1}, DType::int64);
}

class Isolation : public GraphTest {
 protected:
  Model model_of(const GraphWriter& graph, const std::vector<StatePair>& state) const {
    return Model::load(put("model.onnx", graph.model()), {.state = state});
  }

  Model denoiser_model(const std::string& op) const {
    return model_of(denoiser(op), {{"cache", "cache_out"}, {"count", "count_out"}, {"h", "h_out"}});
  }

  Tensor random_integers(const Shape& shape, int64_t count) {
    return mod(dice.tensor(shape, DType::int64), count);
  }

  Tensors denoiser_chunk(int64_t steps) {
    return dict({{"x", dice.tensor({steps, kStreams, 1, 3, 1})},
                 {"id", random_integers({steps, kStreams, 1, 1}, 5)}});
  }

  Dice dice{3};
};

TEST_F(Isolation, NaNOrInfinityInOneStreamChangesNoOther) {
  const Model model = denoiser_model("Gather");
  for (const float poison : {kNaN, kInfinity, -kInfinity}) {
    for (const int64_t bad : {0, 7, 15, 16, 20}) {
      SCOPED_TRACE(std::to_string(poison) + " in stream " + std::to_string(bad));
      Streams clean(model);
      Streams poisoned(model);
      Ids ids = open_streams(clean, kStreams);
      open_streams(poisoned, kStreams);
      Ids others = ids;
      others.erase(others.begin() + bad);
      const Tensor other_rows =
          arange(kStreams - 1) + cast(greater_equal(arange(kStreams - 1), bad), DType::int64);

      const Tensors chunk = denoiser_chunk(2);
      const Tensor got = poisoned.step(ids, dict({{"x", with_last_step(chunk["x"], bad, poison)},
                                                  {"id", chunk["id"].leaf()}}))["y"];
      EXPECT_TRUE(
          same(gather(got, other_rows, 1), gather(clean.step(ids, chunk)["y"], other_rows, 1)));
      EXPECT_FALSE(reduce_all(equal(got, got)).item<bool>()) << "the poison had no effect";

      // The others then take the rows that it had, and at last a new stream takes its slot.
      const Tensors next = denoiser_chunk(3);
      const Tensors fewer =
          map_structure([](const Tensor& x) { return slice(x, 1, 1, kStreams); }, next);
      EXPECT_TRUE(same(poisoned.step(others, fewer), clean.step(others, fewer)));
      for (Streams* streams : {&clean, &poisoned}) {
        streams->close(bad);
        streams->open(bad);
      }
      EXPECT_TRUE(same(poisoned.step(ids, next), clean.step(ids, next)));
      EXPECT_TRUE(same(state_of(poisoned, ids), state_of(clean, ids)));
    }
  }
}

class BadIndex : public Isolation, public ::testing::WithParamInterface<std::string> {
 protected:
  static Tensors with_index(const Tensors& chunk, int64_t stream, double index) {
    return dict({{"x", chunk["x"].leaf()}, {"id", with_last_step(chunk["id"], stream, index)}});
  }

  static std::string node() { return GetParam() + " node 'picked'"; }
};

TEST_P(BadIndex, FailsTheCallAndChangesNoStreamOrBuffer) {
  const Model model = denoiser_model(GetParam());
  Streams streams(model);
  Streams untouched(model);
  const Ids ids = open_streams(streams, kStreams);
  open_streams(untouched, kStreams);
  for (const int64_t steps : {1, 3}) {
    for (const auto& [bad, index] : {std::pair(0, 5.0), {9, -6.0}, {20, 0x1p40}}) {
      SCOPED_TRACE(std::to_string(steps) + " steps, stream " + std::to_string(bad));
      const Tensors chunk = denoiser_chunk(steps);
      const Tensors broken = with_index(chunk, bad, index);
      std::vector<float> memory(steps * kStreams * 5, 7);
      Tensors outputs = dict({{"y", Tensor::borrow(memory.data(), {steps, kStreams, 1, 1, 5})}});
      EXPECT_TRUE(throws([&] { streams.step_into(outputs, ids, broken); }, node()));
      EXPECT_EQ(std::ranges::count(memory, 7.F), std::ssize(memory));
      EXPECT_TRUE(same(state_of(streams, ids), state_of(untouched, ids)));

      streams.step_into(outputs, ids, chunk);
      EXPECT_TRUE(same(outputs, untouched.step(ids, chunk)));
    }
  }
}

TEST_P(BadIndex, LeavesASessionsStateInPlaceAsItWas) {
  Session session(denoiser_model(GetParam()));
  const Tensors chunk = denoiser_chunk(2);
  const RnnResult before = session.run(chunk);
  std::vector<float> cache = before.state["cache"].leaf().to_vector<float>();
  std::vector<float> h = before.state["h"].leaf().to_vector<float>();
  std::vector<int64_t> count = before.state["count"].leaf().to_vector<int64_t>();
  RnnResult result;
  result.state = dict({{"cache", Tensor::borrow(cache.data(), {kStreams, 1, 3, 2})},
                       {"h", Tensor::borrow(h.data(), {kStreams, 1, 1, 5})},
                       {"count", Tensor::borrow(count.data(), {kStreams, 1})}});
  const RnnOptions options{.initial_state = result.state};
  EXPECT_TRUE(throws([&] { session.run_into(result, with_index(chunk, 20, 5), options); }, node()));
  EXPECT_TRUE(same(options.initial_state, before.state));
}

TEST_P(BadIndex, IsIgnoredInPadding) {
  Session session(denoiser_model(GetParam()));
  const Tensors chunk = denoiser_chunk(2);
  const RnnOptions options{.lengths = 2 - mod(arange(kStreams), 2)};
  EXPECT_TRUE(same(session.run(with_index(chunk, 9, 99), options), session.run(chunk, options)));
}

TEST_P(BadIndex, FailsOnlyItsOwnChunkInTheBatcher) {
  constexpr int64_t kBad = 9;
  const Model model = denoiser_model(GetParam());
  Streams streams(model);
  Streams alone(model);
  const Ids ids = open_streams(streams, kStreams);
  open_streams(alone, kStreams);
  const Tensors first = denoiser_chunk(1);
  for (Streams* table : {&streams, &alone}) table->step(ids, first);

  const Tensors chunk = with_index(denoiser_chunk(2), kBad, 5);
  const auto without_batch = [](const Tensors& row) {
    return map_structure([](const Tensor& x) { return squeeze(x, 1); }, row);
  };
  Batcher batcher(streams, {.max_batch = kStreams, .max_wait = std::chrono::hours(1)});
  std::vector<std::future<Tensors>> answers(kStreams);
  for (int64_t i = 0; i < kStreams; ++i)
    answers[i] = batcher.submit({ids[i], without_batch(row_of(chunk, 1, i))});
  batcher.shutdown();

  EXPECT_TRUE(throws([&] { answers[kBad].get(); }, node()));
  for (int64_t i = 0; i < kStreams; ++i) {
    if (i == kBad) continue;
    EXPECT_TRUE(
        same(answers[i].get(), without_batch(alone.step(Ids{ids[i]}, row_of(chunk, 1, i)))));
  }
  EXPECT_EQ(batcher.counters().failed, 1);
  EXPECT_TRUE(same(state_of(streams, ids), state_of(alone, ids)));
}

INSTANTIATE_TEST_SUITE_P(Isolation, BadIndex,
                         ::testing::Values("Gather", "GatherElements", "ScatterElements",
                                           "ScatterND"),
                         [](const auto& test) { return test.param; });

// As exported around pack_padded_sequence. The output is put back in order, but the state is not,
// which is right for a batch of one only.
TEST_F(Isolation, AnEncoderThatSortsByLengthKeepsEachStreamsState) {
  Weights draw;
  GraphWriter graph;
  graph.input("ids", {-1, 5}, DType::int64).input("n", {-1}, DType::int64).input("h", {1, -1, 13});
  graph.constant("table", draw({10, 4})).constant("zero", zeros({}, DType::int64));
  graph.constant("w", draw({1, 39, 4})).constant("r", draw({1, 39, 13}, 0.3));
  graph.node("Shape", {"n"}, {"batch"})
      .node("TopK", {"n", "batch"}, {"sorted_n", "order"})
      .node("Gather", {"ids", "order"}, {"sorted_ids"})
      .node("Gather", {"table", "sorted_ids"}, {"embedded"})
      .node("Transpose", {"embedded"}, {"x"}, {{"perm", Ints{1, 0, 2}}})
      .node("Cast", {"sorted_n"}, {"lengths"}, {{"to", onnx_type(DType::int32)}})
      .node("Gather", {"h", "order"}, {"sorted_h"}, {{"axis", 1}})
      .node("GRU", {"x", "w", "r", "", "lengths", "sorted_h"}, {"", "h_out"}, {{"hidden_size", 13}})
      .node("Gather", {"h_out", "zero"}, {"last"})
      .node("TopK", {"order", "batch"}, {"ascending", "inverse"}, {{"largest", 0}})
      .node("Gather", {"last", "inverse"}, {"y"});
  graph.output("y", {-1, 13}).output("h_out", {1, -1, 13});

  std::vector<Tensors> chunks(3);
  for (Tensors& chunk : chunks) {
    chunk = dict({{"ids", random_integers({2, kStreams, 1, 5}, 10)},
                  {"n", random_integers({2, kStreams, 1}, 5) + 1}});
  }
  expect_as_alone(model_of(graph, {{"h", "h_out"}}), chunks);
}

// Only the second branch takes a mean over the batch axis.
TEST_F(Isolation, ABranchOnTheRateSeesOnlyItsOwnStream) {
  Weights draw;
  GraphWriter plain;
  plain.node("Identity", {"x"}, {"kept"}).output("kept", {-1, 8});
  GraphWriter centered;
  centered.node("ReduceMean", {"x"}, {"mean"}).node("Sub", {"x", "mean"}, {"offset"});
  centered.output("offset", {-1, 8});
  GraphWriter graph;
  graph.input("x", {-1, 8}).input("sr", {}, DType::int64).input("h", {1, -1, 9});
  graph.constant("wideband", full({}, 16000, DType::int64)).constant("first", integers({0}));
  graph.constant("w", draw({1, 27, 8})).constant("r", draw({1, 27, 9}, 0.3));
  graph.node("Equal", {"sr", "wideband"}, {"is_wide"})
      .node("If", {"is_wide"}, {"frame"}, {{"then_branch", &plain}, {"else_branch", &centered}})
      .node("Unsqueeze", {"frame", "first"}, {"steps"})
      .node("GRU", {"steps", "w", "r", "", "", "h"}, {"", "h_out"}, {{"hidden_size", 9}})
      .node("Squeeze", {"h_out", "first"}, {"y"});
  graph.output("y", {-1, 9}).output("h_out", {1, -1, 9});

  // All streams take the first branch, then all the second, and then some of each.
  const Tensor wide = full({2, kStreams}, 16000, DType::int64);
  std::vector<Tensors> chunks;
  for (const Tensor& rate : {wide, wide / 2, wide / (random_integers(wide.shape(), 2) + 1)})
    chunks.push_back(dict({{"x", dice.tensor({2, kStreams, 1, 8})}, {"sr", rate}}));
  expect_as_alone(model_of(graph, {{"h", "h_out"}}), chunks);
}

}  // namespace
}  // namespace nestrnn::test
