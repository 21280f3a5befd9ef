// Threads that share a graph while its plans compile.
#include <future>
#include <numeric>
#include <thread>

#include "serve/streaming.h"
#include "support/stream_graphs.h"

namespace nestrnn::test {
namespace {

Tensor ones(const Shape& shape) { return full(shape, 1.0F); }
Tensors input(const Tensor& x) { return dict({{"x", x}}); }

class Compiling : public FileTest {
 protected:
  ~Compiling() override { set_log_sink({}); }

  // A running sum of x, which has any length.
  std::filesystem::path open_graph() const {
    GraphWriter graph;
    graph.input("x", {-1}).input("state", {1}).output("y", {-1}).output("state_out", {1});
    graph.node("ReduceSum", {"x"}, {"sum"}).node("Add", {"state", "sum"}, {"state_out"});
    return put("open.onnx", graph.node("Add", {"x", "state"}, {"y"}).model());
  }

  static void on_threads(int count, const std::function<void(int)>& action) {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int i = 0; i < count; ++i) threads.emplace_back(action, i);
  }
};

TEST_F(Compiling, LetsOtherStreamsGoOn) {
  Streams streams(Model::load(open_graph(), stream_graph_options()));
  Batcher batcher(streams);
  for (const StreamId id : {1, 2, 3}) streams.open(id);
  streams.step(Ids{1}, input(ones({2, 1, 3})));

  // The message comes before the plan is stored.
  std::promise<void> is_compiling;
  std::promise<void> may_finish;
  set_log_sink([&](LogLevel, std::string_view message) {
    if (message.find("a plan is compiled") == std::string_view::npos) return;
    is_compiling.set_value();
    may_finish.get_future().wait();
  });
  auto slow =
      std::async(std::launch::async, [&] { return streams.step(Ids{2}, input(ones({2, 1, 5}))); });
  is_compiling.get_future().wait();

  EXPECT_TRUE(same(streams.step(Ids{1}, input(ones({1, 1, 3})))["y"], full({1, 1, 3}, 7.0F)));
  EXPECT_TRUE(same(batcher.submit({1, input(ones({1, 3}))}).get()["y"], full({1, 3}, 10.0F)));
  // The shape that is compiling runs eagerly.
  EXPECT_TRUE(same(streams.step(Ids{3}, input(ones({1, 1, 5})))["y"], ones({1, 1, 5})));
  may_finish.set_value();
  EXPECT_TRUE(same(slow.get()["y"], concat({ones({1, 1, 5}), full({1, 1, 5}, 6.0F)}, 0)));
}

// There are more shapes than the cache holds, so plans are also dropped while they run.
TEST_F(Compiling, GoesOnWhileThreadsShareAModel) {
  const Model model = Model::load(open_graph(), stream_graph_options());
  const Graph graph = Graph::load(open_graph());
  Streams streams(model);
  Batcher batcher(streams);
  on_threads(4, [&](int thread) {
    const auto id = static_cast<StreamId>(thread);
    streams.open(id);
    Session session(model, {2});
    float sum = 0;
    for (int64_t round = 0; round < 50; ++round) {
      const int64_t size = 1 + (round + thread / 2 * 25) % 50;
      const auto total = static_cast<float>(size);
      EXPECT_TRUE(
          same(session.run(input(ones({1, 17, size}))).state["state"], full({17, 1}, total)));
      const Arrays call = graph.run({{"x", ones({size})}, {"state", zeros({1})}}, {.threads = 2});
      EXPECT_TRUE(same(call.at("state_out"), full({1}, total)));

      const Tensors y = thread % 2 == 0 ? streams.step(Ids{id}, input(ones({1, 1, size})))
                                        : batcher.submit({id, input(ones({1, size}))}).get();
      EXPECT_TRUE(same(reshape(y.leaves()[0], {size}), full({size}, 1 + sum)));
      sum += total;
    }
  });
}

// Each thread's chunks have a size of their own, which is compiled while the others go on.
TEST_F(Compiling, GoesOnWhileEightThreadsOpenMoveAndCloseStreams) {
  const Model model = Model::load(open_graph(), stream_graph_options());
  std::array tables{Streams(model), Streams(model, {.reject_nan = true})};
  std::array<Batcher, 2> batchers{Batcher(tables[0]), Batcher(tables[1])};
  on_threads(8, [&](int thread) {
    for (int64_t round = 0; round < 20; ++round) {
      const auto id = static_cast<StreamId>(round * 8 + thread);
      const int64_t size = 1 + (thread + round) % 12;
      tables[0].open(id);
      for (int64_t t = 0; t < 3; ++t) {
        EXPECT_TRUE(same(batchers[t % 2].submit({id, input(ones({1, size}))}).get()["y"],
                         full({1, size}, static_cast<float>(1 + t * size))));
        tables[1 - t % 2].import_state(tables[t % 2].export_and_close(Ids{id}));
      }
      EXPECT_TRUE(tables[1].export_state().arrays.contains("state"));
      EXPECT_EQ(tables[1].count_nan(), 0);
      tables[1].close(id);
    }
  });
  EXPECT_EQ(tables[0].size() + tables[1].size(), 0);
}

TEST_F(Compiling, GivesPlansThatThreadsShare) {
  for (const StreamGraph& graph : stream_graphs()) {
    const Model model = Model::load(put("model.onnx", graph.model), stream_graph_options());
    const Tensors x = input(Weights()(graph.chunk(3, 37)));
    const RnnResult expected = Session(model).run(x);
    on_threads(3, [&](int thread) {
      EXPECT_TRUE(same(Session(model, {1 + thread}).run(x), expected)) << graph.name;
      Streams streams(model, {.session = {1 + thread}});
      Ids ids(37);
      std::iota(ids.begin(), ids.end(), 0);
      for (const StreamId id : ids) streams.open(id);
      EXPECT_TRUE(same(streams.step(ids, x), expected.outputs)) << graph.name;
    });
  }
}

}  // namespace
}  // namespace nestrnn::test
