// What the back end asks of the GPU, which only the emulator can count.
#include <future>
#include <thread>

#include "cuda/device/compare.h"
#include "cuda/emulator/emulator.h"
#include "support/published.h"
#include "support/stream_graphs.h"

namespace nestrnn::test {
namespace {

emulator::Counters traffic_of(const std::function<void()>& action) {
  emulator::counters() = {.live_bytes = emulator::counters().live_bytes};
  action();
  return emulator::counters();
}

Tensor on_gpu(const Shape& shape) { return zeros(shape, DType::float32, gpu()); }

TEST(Traffic, OneLaunchServesAllLeaves) {
  const Tensors state = list_of(std::vector<Tensors>(16, on_gpu({9, 8})));
  const Tensor rows = zeros({9}, DType::boolean, gpu());
  const Tensor indices = zeros({9}, DType::int32, gpu());
  EXPECT_EQ(traffic_of([&] { batched_where(rows, state, state); }).launches, 1);
  EXPECT_EQ(traffic_of([&] { gather_states(state, indices); }).launches, 1);
  EXPECT_EQ(traffic_of([&] { transpose_batch_time(state); }).launches, 1);
}

TEST(Traffic, ASmallLayerIsOneProductAndOneKernel) {
  Weights draw(DType::float32, gpu());
  const Cell cell = lstm_cell(draw.recurrent(4, 2, 128));
  const Tensor x = on_gpu({3, 2, 2});
  const emulator::Counters traffic =
      traffic_of([&] { dynamic_rnn(cell, x, {Tensor::of({3, 1})}); });
  EXPECT_EQ(traffic.products, 1);
  EXPECT_EQ(traffic.launches, 1);
  EXPECT_EQ(traffic.waits, 0);
}

TEST(Traffic, ALargeLayerReplaysOneGraph) {
  Weights draw(DType::float32, gpu());
  Session session{Model(lstm_cell(draw.recurrent(4, 2, 130)))};
  EXPECT_EQ(traffic_of([&] { session.run(on_gpu({24, 9, 2})); }).captures, 1);
  const emulator::Counters again = traffic_of([&] { session.run(on_gpu({16, 9, 2})); });
  EXPECT_EQ(again.captures, 0);
  EXPECT_EQ(again.graph_launches, 2);
  EXPECT_EQ(again.products, 1);
}

TEST(Traffic, AFewRowsOfALargeLayerTakeOneCooperativeKernelIfItFits) {
  const auto launches = [](int processors) {
    emulator::free_processors() = processors;
    const emulator::Counters traffic = traffic_of([] {
      EXPECT_TRUE(agrees([](Device device) {
        Weights draw(DType::float32, device);
        const Cell cell = gru_cell(draw.recurrent(3, 2, 256));
        return dynamic_rnn(cell, draw({9, 2, 2})).outputs;
      }));
    });
    return std::pair(traffic.cooperative_launches, traffic.graph_launches);
  };
  EXPECT_EQ(launches(emulator::kProcessors - 1), std::pair(0L, 1L));
  EXPECT_EQ(launches(emulator::kProcessors), std::pair(1L, 0L));
}

Model stream_model(const StreamGraph& graph) {
  LoadOptions options = stream_graph_options();
  options.device = gpu();
  return Model::load_bytes(graph.model, options);
}

// Streams of any number in one bucket share a graph.
void expect_one_graph_and_one_wait(const Model& model,
                                   const std::function<Tensors(int64_t)>& frames) {
  Streams streams(model, {.capacity = 4});
  const std::array<StreamId, 4> ids{0, 1, 2, 3};
  for (const StreamId id : ids) streams.open(id);
  for (int i = 0; i < 2; ++i) streams.step(ids, frames(4));
  const Tensors inputs = frames(3);
  const emulator::Counters warm = traffic_of([&] { streams.step(std::span(ids).last(3), inputs); });
  EXPECT_EQ(warm.graph_launches, 1);
  EXPECT_EQ(warm.waits, 1);
  EXPECT_EQ(
      warm.launches + warm.products + warm.captures + warm.downloaded_bytes + warm.pageable_copies,
      0);
}

TEST(Traffic, AWarmFrameIsOneGraphAndOneWait) {
  for (const StreamGraph& graph : stream_graphs()) {
    SCOPED_TRACE(graph.name);
    expect_one_graph_and_one_wait(stream_model(graph), [&](int64_t streams) {
      return dict({{"x", sample(graph.chunk(1, streams)).to(gpu())}});
    });
  }
  SCOPED_TRACE("a compiled cell");
  Weights draw(DType::float32, gpu());
  const Cell cell =
      stack_cells({Linear(draw({3, 2})), gru_cell(draw.recurrent(3, 3, 1)), sum_cell()});
  expect_one_graph_and_one_wait(Model(compile(cell), {.device = gpu()}),
                                [&](int64_t streams) { return draw({1, streams, 2}); });
}

TEST(CudaPublished, AWarmFrameIsOneGraphAndOneWait) {
  const char* folders = std::getenv("NESTRNN_PUBLISHED");
  if (folders == nullptr) GTEST_SKIP() << "set NESTRNN_PUBLISHED to folders of model cases";
  for (const Case& published : cases_under(folders)) {
    SCOPED_TRACE(published.folder);
    const Model model = Model::load(published.model, {.state = published.state, .device = gpu()});
    expect_one_graph_and_one_wait(
        model, [&](int64_t streams) { return published.frames(model, 0, streams); });
  }
}

TEST(Traffic, TheBatcherCopiesTheNextBatchWhileOneRuns) {
  const StreamGraph& graph = stream_graph("convolution");
  const Tensor x = sample(graph.chunk(3, 2));
  const Tensors expected =
      dynamic_rnn(Model::load_bytes(graph.model, stream_graph_options()).cell(), dict({{"x", x}}))
          .outputs;
  Streams streams(stream_model(graph), {.capacity = 3});
  std::vector<std::future<Tensors>> answers;
  const emulator::Counters traffic = traffic_of([&] {
    Batcher batcher(streams, {.max_batch = 2, .max_wait = {}});
    std::promise<void> all_are_queued;
    std::promise<void> is_held;
    batcher.submit({9, dict({{"x", sample(graph.input.with_axis(0, 1))}}), true, true},
                   [&](const Tensors&, const std::exception_ptr&) {
                     is_held.set_value();
                     all_are_queued.get_future().wait();
                   });
    is_held.get_future().wait();
    for (int64_t t = 0; t < 3; ++t) {
      for (const StreamId id : {0, 1})
        answers.push_back(
            batcher.submit({id, dict({{"x", slice(unstack(x, 1)[id], 0, t, t + 1)}}), t == 0}));
    }
    all_are_queued.set_value();
    batcher.shutdown();
  });
  EXPECT_EQ(traffic.uploads_beside_graphs, 2);
  EXPECT_EQ(traffic.pageable_copies, 0);
  for (int64_t i = 0; i < 6; ++i)
    EXPECT_TRUE(near(answers[i].get()["y"],
                     slice(unstack(expected["y"], 1)[i % 2], 0, i / 2, i / 2 + 1), 1e-5));
}

// It leaves too little for a graph.
std::vector<Tensor> all_memory() {
  std::vector<Tensor> hoard;
  for (int64_t bytes = int64_t{1} << 30; bytes >= 2 << 20; bytes /= 2) {
    try {
      while (true) hoard.push_back(Tensor::empty({bytes}, DType::uint8, gpu()));
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::out_of_memory);
    }
  }
  return hoard;
}

TEST(Traffic, AnIdleGraphMakesRoomForAnother) {
  const StreamGraph& graph = stream_graph("ring");
  const Model model = stream_model(graph);
  Session session(model);
  const Tensors x = dict({{"x", sample(graph.chunk(1, 2)).to(gpu())}});
  const Tensors expected = dynamic_rnn(stream_model(graph).cell(), x).outputs;
  for (const int64_t streams : {1, 5}) session.run(dict({{"x", on_gpu(graph.chunk(1, streams))}}));
  const std::vector<Tensor> hoard = all_memory();
  EXPECT_TRUE(near(session.run(x).outputs, expected));
}

TEST(Traffic, AChunkCanBeCancelledWhileItsInputIsCopied) {
  const StreamGraph& graph = stream_graph("convolution");
  const Tensors x = dict({{"x", sample(graph.input.with_axis(0, 1))}});
  Batcher batcher(Streams(stream_model(graph), {.capacity = 3}), {.max_batch = 1});
  std::promise<void> all_are_queued;
  batcher.submit({9, x, true, true},
                 [&](const auto&, const auto&) { all_are_queued.get_future().wait(); });
  batcher.submit({1, x, true}, [&](const auto&, const auto&) { batcher.cancel(2); });
  auto cancelled = batcher.submit({2, dict({{"x", x["x"] + 1}}), true});
  auto kept = batcher.submit({3, x, true});
  all_are_queued.set_value();
  EXPECT_TRUE(throws([&] { cancelled.get(); }, "cancelled", ErrorCode::cancelled));
  EXPECT_TRUE(same(kept.get(), batcher.submit({3, x, true}).get()));
}

TEST(Traffic, TheBatcherCompilesForChunksThatComeFromTheHost) {
  GraphWriter graph;
  graph.input("x", {kUnknown}).node("Neg", {"x"}, {"y"}).output("y", {kUnknown});
  Batcher batcher(Streams(Model::load_bytes(graph.model(), {.device = gpu()}), {.capacity = 1}));
  const auto step = [&] { batcher.submit({1, dict({{"x", zeros({2, 3})}}), true}).get(); };
  EXPECT_EQ(traffic_of(step).graph_launches, 2);
}

TEST(Traffic, APlanThatRunsOutOfMemoryFailsItsCallAlone) {
  const StreamGraph& graph = stream_graph("ring");
  Streams streams(stream_model(graph), {.capacity = 1});
  const std::array<StreamId, 1> ids{0};
  streams.open(0);
  const Tensors x = dict({{"x", sample(graph.chunk(1, 1)).to(gpu())}});
  std::vector<Tensor> hoard = all_memory();
  EXPECT_TRUE(throws([&] { streams.step(ids, x); }, "can't allocate", ErrorCode::out_of_memory));
  hoard.clear();
  EXPECT_TRUE(near(streams.step(ids, x), dynamic_rnn(streams.model().cell(), x).outputs));
}

TEST(Traffic, ASpoiledCaptureCostsOnlyTheGraph) {
  emulator::spoils_captures() = true;
  EXPECT_TRUE(agrees([](Device device) {
    Weights draw(DType::float32, device);
    const Cell cell = lstm_cell(draw.recurrent(4, 2, 130));
    return dynamic_rnn(cell, draw({17, 9, 2})).outputs;
  }));
  const StreamGraph& graph = stream_graph("recurrent");
  EXPECT_TRUE(agrees([&](Device device) {
    const Model model = device.is_cpu() ? Model::load_bytes(graph.model, stream_graph_options())
                                        : stream_model(graph);
    return Session(model).run(dict({{"x", sample(graph.chunk(3, 2)).to(device)}})).outputs;
  }));
  emulator::spoils_captures() = false;
}

TEST(Traffic, BorrowedMemoryIsLetGoOnlyAfterItsWork) {
  void* memory = nullptr;
  ASSERT_EQ(cudaMallocFromPoolAsync(&memory, 4, nullptr, cudaStreamLegacy), cudaSuccess);
  ASSERT_EQ(cudaStreamSynchronize(cudaStreamLegacy), cudaSuccess);
  emulator::counters().waits = 0;
  int64_t waits_at_release = 0;
  const auto release = [&](void*) { waits_at_release = emulator::counters().waits; };
  tanh(Tensor::borrow(static_cast<float*>(memory), {1}, {{memory, release}, gpu()}));
  EXPECT_EQ(waits_at_release, 1);
  EXPECT_EQ(cudaFreeAsync(memory, cudaStreamLegacy), cudaSuccess);
}

TEST(Traffic, DynamicRnnNeverWaitsBetweenSteps) {
  const auto run = [](int steps) {
    return traffic_of([=] {
      dynamic_rnn(sum_cell(), on_gpu({steps, 2, 1}),
                  {.lengths = Tensor::of({1, steps}), .reverse = true});
    });
  };
  EXPECT_EQ(run(30).waits, 0);
  EXPECT_EQ(run(30).uploads, run(3).uploads);
}

TEST(Traffic, RawRnnReadsOneFlagAStep) {
  const Tensor lengths = Tensor::of({4, 10}).to(gpu());
  const emulator::Counters traffic = traffic_of([&] {
    raw_rnn(sum_cell(), [&](int64_t time, const Tensors&, const Tensors&, const Tensors&) {
      return LoopStep{.finished = greater_equal(time, lengths), .input = on_gpu({2, 1})};
    });
  });
  EXPECT_EQ(traffic.waits, 11);  // one before each step, and one to find that all are done
  EXPECT_EQ(traffic.downloaded_bytes, 11);
}

TEST(Traffic, ASessionGivesItsMemoryBack) {
  Weights draw(DType::float32, gpu());
  const Model model(stack_cells({gru_cell(draw.recurrent(3, 2, 1)), sum_cell()}));
  const auto live_bytes_after_a_session = [&] {
    {
      Session session(model);
      RnnResult result;
      for (const int64_t rows : {2, 3}) session.run_into(result, on_gpu({1, rows, 2}));
    }
    return emulator::counters().live_bytes;
  };
  const int64_t first = live_bytes_after_a_session();
#ifdef NESTRNN_SANITIZED
  EXPECT_EQ(live_bytes_after_a_session(), first);
#else
  // Its last results and its scratch memory, which are small, stay with the shared stream for
  // reuse.
  EXPECT_LT(live_bytes_after_a_session() - first, 1024);
#endif
}

TEST(Traffic, AHostKeepsAContextOfItsOwn) {
  std::thread([] {
    const auto run = [] {
      EXPECT_TRUE(agrees([](Device device) {
        Weights draw(DType::float32, device);
        Session session{
            Model(compile(stack_cells({gru_cell(draw.recurrent(3, 2, 1)), sum_cell()})))};
        return tanh(session.run(draw({2, 3, 2})).outputs.leaf());
      }));
    };
    EXPECT_EQ(traffic_of(run).calls_in_hosts_context, 0);
    EXPECT_EQ(traffic_of(emulator::use_context).calls_in_hosts_context, 1) << "it has none still";
    void* own = emulator::create_context(0);
    EXPECT_EQ(traffic_of(run).calls_in_hosts_context, 0);
    EXPECT_EQ(emulator::current_context(), own);
  }).join();
}

TEST(Traffic, AGpuWithNoKernelsIsRefusedAtTheStart) {
  EXPECT_TRUE(throws([] { synchronize(Device::cuda(2)); },
                     "no kernels for a GPU of compute capability 6.0; add 60", ErrorCode::device));
}

TEST(Traffic, TheHostKeepsItsCurrentDevice) {
  const Device second = Device::cuda(1);
  Weights draw(DType::float32, second);
  const Tensor y = Session(Model(lstm_cell(draw.recurrent(4, 2, 100))))
                       .run(on_gpu({1, 1, 2}).to(second))
                       .outputs;
  int current = -1;
  ASSERT_EQ(cudaGetDevice(&current), cudaSuccess);
  EXPECT_EQ(current, 0);
  EXPECT_EQ(y.device(), second);
}

}  // namespace
}  // namespace nestrnn::test
