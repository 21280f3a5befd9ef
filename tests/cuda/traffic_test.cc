// What the back end asks of the GPU, which only the emulator can count.
#include "cuda/device/compare.h"
#include "cuda/emulator/emulator.h"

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
  EXPECT_EQ(traffic_of([&] { session.run(on_gpu({24, 1, 2})); }).captures, 1);
  const emulator::Counters again = traffic_of([&] { session.run(on_gpu({16, 1, 2})); });
  EXPECT_EQ(again.captures, 0);
  EXPECT_EQ(again.graph_launches, 2);
  EXPECT_EQ(again.products, 1);
}

TEST(Traffic, ASpoiledCaptureCostsOnlyTheGraph) {
  emulator::spoils_captures() = true;
  EXPECT_TRUE(agrees([](Device device) {
    Weights draw(DType::float32, device);
    const Cell cell = lstm_cell(draw.recurrent(4, 2, 130));
    return dynamic_rnn(cell, draw({17, 1, 2})).outputs;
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
