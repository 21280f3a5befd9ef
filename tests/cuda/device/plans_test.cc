// Compiled graphs and cells on the GPU, beside the CPU.
#include <array>
#include <numeric>
#include <thread>

#include "cuda/device/compare.h"
#include "nestrnn/serve/diagnostics.h"
#include "support/files.h"
#include "support/random_graph.h"
#include "support/stream_graphs.h"

namespace nestrnn::test {
namespace {

Model load(const StreamGraph& graph, Device device) {
  LoadOptions options = stream_graph_options();
  options.device = device;
  return Model::load_bytes(graph.model, options);
}

// A transform makes it run op by op.
Tensors eagerly(const std::function<Tensors(const Tensors&)>& function, const Tensors& x) {
  const auto one = [&](const Tensors& row) { return function(row); };
  const auto with_batch = [](const Tensor& leaf) { return expand_dims(leaf, 0); };
  return map_structure([](const Tensor& leaf) { return squeeze(leaf, 0); },
                       vectorized_map(one, map_structure(with_batch, x)));
}

TEST(CudaPlans, TransformAndAccumulateLargeSignals) {
  GraphWriter graph;
  graph.input("x", {1500, 12, 2}).constant("axis", full({}, 1, DType::int64));
  graph.node("DFT", {"x"}, {"spectrum"}, {{"axis", 1}});
  graph.node("DFT", {"x"}, {"signal"}, {{"axis", 1}, {"inverse", 1}});
  graph.node("Concat", {"spectrum", "signal"}, {"both"}, {{"axis", 1}});
  graph.node("CumSum", {"both", "axis"}, {"y"}).output("y", {1500, 24, 2});
  const auto run = [&](Device device) {
    Session session(Model::load_bytes(graph.model(), {.device = device}));
    const auto outputs = [&](const Tensors& x) { return session.run(x).outputs; };
    const Tensors x = dict({{"x", sample({1, 2, 1500, 12, 2}).to(device)}});
    return tuple(outputs(x), eagerly(outputs, x));
  };
  EXPECT_TRUE(agrees(run, 1e-4));
}

// NESTRNN_GRAPH_COUNT sets their number.
TEST(CudaPlans, OfRandomGraphsAgreeWithTheCpu) {
  const char* given = std::getenv("NESTRNN_GRAPH_COUNT");
  const uint64_t count = given != nullptr ? std::stoull(given) : recipe_names().size();
  uint64_t compiled = 0;
  for (uint64_t seed = 0; seed < count; ++seed) {
    RandomGraph drawn = random_graph(seed);
    const std::string file = drawn.model();
    // An input of an open size keeps the first call of this one from compiling.
    drawn.writer.input("extra", {kUnknown}).node("Neg", {"extra"}, {"extra_out"});
    drawn.writer.output("extra_out", {kUnknown});
    const auto run = [&](Device device) {
      Dice dice(seed);
      const int64_t streams = dice.one_of({1, 3, 5, 35});
      Arrays inputs;
      Arrays state;
      Arrays one{{"extra", zeros({1}).to(device)}};
      for (const GraphValue& x : drawn.inputs)
        inputs[x.name] =
            dice.tensor(x.shape.with_axis(0, streams).with_axis(0, 2), x.dtype).to(device);
      for (const GraphValue& x : drawn.state)
        state[x.name] = dice.tensor(x.shape.with_axis(0, streams), x.dtype).to(device);
      for (const auto& [name, all] : inputs) one[name] = unstack(unstack(all)[0])[0];
      for (const auto& [name, all] : state) one[name] = unstack(all)[0];
      const Model model = Model::load_bytes(file, {.state = drawn.state_pairs, .device = device});
      compiled += detail::describe_plan(model).find("one CUDA graph") != std::string::npos ? 1 : 0;
      const RnnResult result = Session(model).run(
          as_nest(inputs), {mixed_lengths(2, streams), as_nest(state), true, dice.chance(0.5)});
      return tuple(result.outputs, result.state,
                   as_nest(Graph::load_bytes(drawn.model(), {.device = device}).run(one)));
    };
    EXPECT_NO_THROW(EXPECT_TRUE(agrees(run, 2e-4)));
    ASSERT_FALSE(HasFailure()) << "seed " << seed << '\n' << drawn.listing;
  }
  EXPECT_GT(compiled, count * 2 / 3);  // the others have a part that runs a stream at a time
}

TEST(CudaPlans, TakeStreamsThroughChunksMovesAndEnds) {
  for (const StreamGraph& graph : stream_graphs()) {
    const auto run = [&](Device device) {
      const Model model = load(graph, device);
      Streams streams(model, {.capacity = 6});
      const auto step = [&](Streams& table, const std::vector<StreamId>& ids, int64_t steps) {
        const Tensor x = sample(graph.chunk(steps, std::ssize(ids)), DType::float32, ids[0]);
        return table.step(ids, dict({{"x", x.to(device)}}), mixed_lengths(steps, std::ssize(ids)));
      };
      for (const StreamId id : {0, 1, 2, 3, 4}) streams.open(id);
      std::vector<Tensors> outputs{step(streams, {4, 0, 2}, 1), step(streams, {1, 2, 3, 4, 0}, 4)};
      streams.fork(1, 5);
      streams.reset(2);
      outputs.push_back(step(streams, {5, 2, 1}, 2));
      Streams moved(model, {.capacity = 6});
      moved.import_state(streams.export_state());
      outputs.push_back(step(moved, {3, 5, 4, 0, 1, 2}, 3));
      outputs.push_back(moved_to(
          as_nest(moved.export_state(std::array<StreamId, 2>{3, 1}).arrays)["state"], device));
      return list_of(outputs);
    };
    EXPECT_TRUE(agrees(run)) << graph.name;
  }
}

TEST(CudaPlans, TakeMoreStreamsThanATileHolds) {
  EXPECT_TRUE(agrees([](Device device) {
    const Tensor x = sample({8200, 2, 1}).to(device);
    const RnnResult result = Session(Model(compile(sum_cell())))
                                 .run(x, {.lengths = mod(arange(8200), 3), .time_major = false});
    return tuple(result.outputs, result.state);
  }));
}

TEST(CudaPlans, RunACellOfOnesOwn) {
  EXPECT_TRUE(agrees([](Device device) {
    Weights draw(DType::float32, device);
    const Linear from_input(draw({6, 5}), draw({6}));
    const Tensor recurrent = draw({6, 6});
    const Embedding table(draw({4, 5}));
    const TensorSpec units = per_row({6});
    // Its two leaves of floats change places, and it gives its input back.
    const Cell cell({.output = tuple(units, per_row({}, DType::int32)),
                     .state = tuple(units, units, per_row({}, DType::int32))},
                    [=](const Tensors& ids, const Tensors& state) {
                      const Tensor h = tanh(layer_norm(from_input(table(ids.leaf())) +
                                                       matmul(state[0].leaf(), recurrent)));
                      return Step{tuple(h, ids), tuple(state[1], h, state[2].leaf() + ids.leaf())};
                    });
    const Cell compiled = compile(cell);
    const Tensor ids = cast(mod(arange(35) * 3, 4), DType::int32).to(device);
    const RnnResult result = dynamic_rnn(compiled, reshape(ids, {7, 5}), {mixed_lengths(7, 5)});
    const auto step = [&](const Tensors& state) {
      return compiled(slice(ids, 0, 0, 5), state).state;
    };
    return tuple(result.outputs, step(result.state), eagerly(step, result.state));
  }));
}

TEST(CudaPlans, FailOnlyTheStreamWithABadIndexAndKeepNaNToItself) {
  GraphWriter graph;
  graph.input("id", {1}, DType::int64).input("x", {1, 2}).input("state", {1, 2});
  graph.constant("table", counting({3, 2})).node("Gather", {"table", "id"}, {"row"});
  graph.node("Sum", {"row", "x", "state"}, {"y"}).node("Identity", {"y"}, {"state_out"});
  graph.output("y", {1, 2}).output("state_out", {1, 2});
  Streams streams(
      Model::load_bytes(graph.model(), {.state = {{"state", "state_out"}}, .device = gpu()}),
      {.capacity = 3});
  Batcher batcher(streams, {.max_batch = 3, .max_wait = std::chrono::minutes(1)});
  const auto submit = [&](StreamId stream, int64_t id, float x) {
    return batcher.submit(
        {stream, dict({{"id", Tensor::of({id}, {1, 1})}, {"x", full({1, 1, 2}, x)}})});
  };
  for (const StreamId id : {0, 1, 2}) streams.open(id);
  std::array first{submit(0, 1, 0), submit(1, 3, 0), submit(2, 0, kNaN)};
  EXPECT_TRUE(throws([&] { first[1].get(); }, "index 3 is out of range"));
  std::array second{submit(0, 1, 0), submit(1, 2, 0), submit(2, 0, 0)};
  EXPECT_TRUE(same(second[0].get()["y"], floats({4, 6}, {1, 1, 2})));
  EXPECT_TRUE(same(second[1].get()["y"], floats({4, 5}, {1, 1, 2})));
  EXPECT_TRUE(same(second[2].get()["y"], floats({kNaN, kNaN}, {1, 1, 2})));
}

TEST(CudaPlans, IgnoreABadIndexInABranchThatItsStreamDoesNotTake) {
  GraphWriter yes;
  yes.node("Gather", {"table", "id"}, {"row"}).output("row", {1});
  GraphWriter no;
  no.node("Cast", {"id"}, {"number"}, {{"to", 1}}).output("number", {1});
  GraphWriter graph;
  graph.input("id", {1}, DType::int64)
      .constant("table", floats({10, 20}))
      .constant("two", Tensor::of<int64_t>({2}));
  graph.node("Less", {"id", "two"}, {"fits"})
      .node("If", {"fits"}, {"y"}, {{"then_branch", &yes}, {"else_branch", &no}});
  Session session(Model::load_bytes(graph.output("y", {1}).model(), {.device = gpu()}));
  const Tensor ids = Tensor::of<int64_t>({1, 7}, {1, 2, 1}).to(gpu());
  EXPECT_TRUE(same(session.run(dict({{"id", ids}})).outputs["y"], floats({20, 7}, {1, 2, 1})));
}

TEST(CudaPlans, MayBeSharedByThreads) {
  for (const StreamGraph& graph : stream_graphs()) {
    const auto run = [&](const Model& model, uint64_t seed) {
      Session session(model);
      RnnResult result;
      for (const int64_t steps : {1, 2, 1}) {
        const Tensor x = sample(graph.chunk(steps, 3), DType::float32, seed).to(model.device());
        session.run_into(result, dict({{"x", x}}), {.initial_state = result.state});
      }
      return result;
    };
    const Model shared = load(graph, gpu());
    std::array<RnnResult, 3> results;
    {
      std::array<std::jthread, 3> threads;
      for (size_t i = 0; i < threads.size(); ++i)
        threads[i] = std::jthread([&, i] { results[i] = run(shared, i); });
    }
    for (size_t i = 0; i < results.size(); ++i)
      EXPECT_TRUE(near(results[i], run(load(graph, {}), i), 1e-5)) << graph.name;
  }
}

}  // namespace
}  // namespace nestrnn::test
