#include <array>
#include <thread>

#include <cuda_runtime.h>
#include <dlpack/dlpack.h>

#include "cuda/device/compare.h"
#include "nestrnn/serve/dlpack.h"
#include "support/stream_graphs.h"
#include "support/timed_graphs.h"

namespace nestrnn::test {
namespace {

// A small layer for the persistent kernel, and a projected one, which takes the graph.
Model two_layers(Device device) {
  Weights draw(DType::float32, device);
  const Cell first = gru_cell(draw.recurrent(3, 3, 4));
  const RecurrentWeights weights = draw.recurrent(4, 4, 5, 2);
  return Model(stack_cells({first, lstm_cell(weights, {draw({2, 5})})}));
}

// Chunks of several lengths, with the state fed back, and ops outside the session in between.
Tensors stream_through(const Model& model, Device device, const SessionOptions& options = {}) {
  Session session(model, options);
  RnnResult result;
  Tensor total = zeros({}, DType::float32, device);
  for (const int64_t steps : {17, 9, 1, 20}) {
    session.run_into(result, tanh(sample({steps, 2, 3}).to(device) + total),
                     {.initial_state = result.state});
    total = reduce_mean(result.outputs);
  }
  return tuple(total, result.state);
}

TEST(CudaSession, KeepsItsStateOnTheGpu) {
  EXPECT_TRUE(agrees([](Device device) { return stream_through(two_layers(device), device); }));
}

TEST(CudaStreams, KeepTheirStateOnTheGpu) {
  EXPECT_TRUE(agrees([](Device device) {
    const Model model(two_layers(device).cell(), {"two layers"});
    Streams streams(model, {.capacity = 4});
    for (const StreamId id : {1, 2, 3}) streams.open(id);
    streams.step(std::array<StreamId, 2>{3, 1}, sample({5, 2, 3}).to(device), Tensor::of({5, 2}));
    streams.fork(3, 4);
    Streams moved(model, {.capacity = 4});
    moved.import_state(streams.export_state());
    const Tensor from_host = Batcher(moved).submit({1, sample({2, 3})}).get();
    EXPECT_TRUE(from_host.device().is_cpu());
    return tuple(from_host.to(device),
                 moved.step(std::array<StreamId, 4>{4, 2, 1, 3}, sample({2, 4, 3}).to(device)));
  }));
}

TEST(CudaSession, RunsOnTheHostsStream) {
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  EXPECT_TRUE(agrees([&](Device device) {
    return stream_through(two_layers(device), device, {.cuda_stream = stream});
  }));
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
  EXPECT_TRUE(agrees([](Device device) {
    return stream_through(two_layers(device), device, {.cuda_stream = nullptr});
  }));
}

TEST(CudaSession, UsesTheHostsDeviceMemoryInItsStreamsOrder) {
  cudaStream_t stream = nullptr;
  cudaMemPool_t pool = nullptr;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  void* memory = nullptr;
  std::array<float, 4> host{1, 2, 0, 0};
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  ASSERT_EQ(cudaMemPoolCreate(&pool, &properties), cudaSuccess);
  ASSERT_EQ(cudaMallocFromPoolAsync(&memory, sizeof(host), pool, stream), cudaSuccess);
  ASSERT_EQ(cudaMemcpyAsync(memory, host.data(), sizeof(host), cudaMemcpyHostToDevice, stream),
            cudaSuccess);

  const auto [x, y] =
      split<2>(Tensor::borrow(static_cast<float*>(memory), {4, 1, 1}, {.device = gpu()}), 0);
  RnnResult result{.outputs = y, .state = {}};
  Session(Model(sum_cell()), {.cuda_stream = stream}).run_into(result, x);

  ASSERT_EQ(cudaMemcpyAsync(host.data(), memory, sizeof(host), cudaMemcpyDeviceToHost, stream),
            cudaSuccess);
  ASSERT_EQ(cudaFreeAsync(memory, stream), cudaSuccess);
  ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_EQ(host, (std::array<float, 4>{1, 2, 1, 3}));
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
  EXPECT_EQ(cudaMemPoolDestroy(pool), cudaSuccess);
}

// Memory of the host's own, which it copies to and from on its own stream.
class CudaHost : public ::testing::Test {
 protected:
  CudaHost() {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    EXPECT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess);
    EXPECT_EQ(cudaMemPoolCreate(&pool_, &properties), cudaSuccess);
    EXPECT_EQ(cudaMallocFromPoolAsync(&memory_, sizeof(float), pool_, stream_), cudaSuccess);
  }
  ~CudaHost() override {
    EXPECT_EQ(cudaFreeAsync(memory_, stream_), cudaSuccess);
    wait();
    EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
    EXPECT_EQ(cudaMemPoolDestroy(pool_), cudaSuccess);
  }

  void wait() const { EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess); }
  void start_writing(const float& value) const {
    EXPECT_EQ(cudaMemcpyAsync(memory_, &value, sizeof(value), cudaMemcpyHostToDevice, stream_),
              cudaSuccess);
  }
  static void start_reading(const DLManagedTensor& from, float& value, cudaStream_t stream) {
    EXPECT_EQ(
        cudaMemcpyAsync(&value, from.dl_tensor.data, sizeof(value), cudaMemcpyDeviceToHost, stream),
        cudaSuccess);
  }
  Tensor borrowed(const Shape& shape) const {
    return Tensor::borrow(static_cast<float*>(memory_), shape, {.device = gpu()});
  }

  cudaStream_t stream_ = nullptr;
  cudaMemPool_t pool_ = nullptr;
  void* memory_ = nullptr;
};

TEST_F(CudaHost, HasItsWritesSeenByAFlush) {
  Streams streams(Model::load_bytes(moving_sum().model(), {.carry_state = true, .device = gpu()}),
                  {.capacity = 1, .session = {.cuda_stream = stream_}});
  streams.open(1);
  const float value = 3;
  const Tensors x = dict({{"x", borrowed({1, 1, 1, 1, 1})}});
  streams.finish(std::array<StreamId, 1>{1}, x);  // which compiles, and so waits
  streams.open(1);
  start_writing(value);
  EXPECT_EQ(reduce_sum(streams.finish(std::array<StreamId, 1>{1}, x)["y"]).item<float>(), 3);
}

TEST_F(CudaHost, MayRefillItsMemoryAndReadAnAnswerAtOnce) {
  Batcher batcher(Streams(Model(sum_cell(), {.device = gpu()}), {.capacity = 1}),
                  {.max_wait = std::chrono::hours(1)});
  const Tensor x = borrowed({1, 1});
  float total = 0;
  for (const float value : {1.F, 20.F}) {
    start_writing(value);
    wait();
    batcher.submit({1, x, value == 1}, [&](const Tensors& y, const std::exception_ptr&) {
      DLManagedTensor* answer = detail::to_dlpack(y.leaf());
      start_reading(*answer, total, stream_);
      wait();
      detail::free_dlpack(answer);
    });
  }
  batcher.shutdown();
  EXPECT_EQ(total, 21);
}

TEST_F(CudaHost, MayLetGoOfAnExportThatItIsStillReading) {
  DLManagedTensor* exported = detail::to_dlpack(full({1}, 5, DType::float32, gpu()));
  synchronize(gpu());
  float value = 0;
  for (int i = 0; i < 8; ++i) start_reading(*exported, value, cudaStreamLegacy);
  detail::free_dlpack(exported);
  EXPECT_EQ(full({1}, 7, DType::float32, gpu()).item<float>(), 7);
  EXPECT_EQ(cudaStreamSynchronize(cudaStreamLegacy), cudaSuccess);
  EXPECT_EQ(value, 5);
}

TEST(CudaStreams, CountOrRejectNaN) {
  const StreamGraph& graph = stream_graph("ring");
  const Model model =
      Model::load_bytes(graph.model, {.state = {{"state", "state_out"}}, .device = gpu()});
  const std::array<StreamId, 2> ids{1, 2};
  const Tensor x = sample(graph.chunk(1, 1)).to(gpu());
  const Tensors bad = dict({{"x", concat({x, x * kNaN}, 1)}});
  Streams plain(model, {.capacity = 2});
  Streams strict(model, {.capacity = 2, .reject_nan = true});
  for (const StreamId id : ids) {
    plain.open(id);
    strict.open(id);
  }
  plain.step(ids, bad);
  EXPECT_EQ(plain.count_nan(), 1);
  EXPECT_TRUE(throws([&] { strict.step(ids, bad); }, "stream 2: this chunk would put NaN"));
  strict.step(ids, dict({{"x", concat({x, x}, 1)}}));
  EXPECT_EQ(strict.count_nan(), 0);
}

TEST(CudaSession, SharesAModelBetweenThreads) {
  const Model model = two_layers(gpu());
  std::array<Tensors, 3> results;
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Tensors& result : results)
      threads.emplace_back([&] { result = stream_through(model, gpu()); });
  }
  for (const Tensors& result : results)
    EXPECT_TRUE(near(result, stream_through(two_layers({}), {}), 1e-5));
}

TEST(CudaSession, ThrowsForABadIdInTheCallItselfAndKeepsTheResult) {
  Session session{Model(Embedding(counting({3, 2}).to(gpu())))};
  RnnResult result = session.run(Tensor::of({2}, {1, 1}).to(gpu()));
  EXPECT_TRUE(throws([&] { session.run_into(result, Tensor::of({3}, {1, 1}).to(gpu())); },
                     "index 3 is out of range"));
  EXPECT_TRUE(same(result.outputs, floats({4, 5}, {1, 1, 2})));
}

TEST(CudaMemory, RunningOutIsAnErrorThatPasses) {
  EXPECT_TRUE(throws([] { Tensor::empty({int64_t{1} << 42}, DType::float32, gpu()); },
                     "can't allocate", ErrorCode::out_of_memory));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_TRUE(same(full({2}, 1, DType::float32, gpu()) + 1, floats({2, 2})));
  EXPECT_TRUE(throws([] { zeros({1}).to(Device::cuda(999)); }, "no such GPU", ErrorCode::device));
}

TEST(CudaMemory, PinnedMemoryIsFreeAgainAfterAnUpload) {
  void* memory = nullptr;
  ASSERT_EQ(cudaHostAlloc(&memory, sizeof(float), 0), cudaSuccess);
  auto* value = new (memory) float{1};
  const Tensor uploaded = Tensor::borrow(value, {}).to(gpu());
  *value = 2;
  EXPECT_EQ(uploaded.item<float>(), 1);
  EXPECT_EQ(cudaFreeHost(memory), cudaSuccess);
}

using CudaLoading = FileTest;

TEST_F(CudaLoading, PutsAModelOnTheGpu) {
  const auto file = put_arrays("model.safetensors", state_dict(4, 3, 6, 2));
  EXPECT_TRUE(agrees([&](Device device) {
    return stream_through(Model::load(file, {.device = device}), device);
  }));
}

}  // namespace
}  // namespace nestrnn::test
