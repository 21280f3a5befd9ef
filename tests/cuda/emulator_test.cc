// The emulator must refuse what a GPU would.
#include "cuda/emulator/emulator.h"

#include <cooperative_groups.h>

#include "cuda/device/compare.h"
#include "cuda/src/blas.h"

namespace nestrnn::test {
namespace {

using internal::cuda::Blas;
using internal::cuda::Gemm;

class Emulator : public ::testing::Test {
 protected:
  Emulator() {
    EXPECT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess);
    EXPECT_EQ(cudaMallocFromPoolAsync(&memory_, Blas::kWorkspaceBytes, nullptr, stream_),
              cudaSuccess);
  }
  ~Emulator() override {
    EXPECT_EQ(cudaFreeAsync(memory_, stream_), cudaSuccess);
    EXPECT_EQ(cudaStreamDestroy(stream_), cudaSuccess);
    std::ignore = cudaGetLastError();
  }

  cudaError_t launch(dim3 grid, dim3 block, size_t shared = 0, void (*kernel)(int) = [](int) {}) {
    const cudaLaunchConfig_t config{grid, block, shared, stream_};
    return cudaLaunchKernelEx(&config, kernel, 0);
  }

  cudaStream_t stream_ = nullptr;
  void* memory_ = nullptr;
};

TEST_F(Emulator, EnforcesTheLimitsOfALaunch) {
  EXPECT_EQ(launch({1, 65535}, 1, 48 << 10), cudaSuccess);
  EXPECT_EQ(launch({1, 65536}, 1), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(0, 1), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(1, {64, 17}), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(1, 1, (48 << 10) + 1), cudaErrorInvalidValue);
}

TEST_F(Emulator, FailsABarrierThatSomeThreadsSkip) {
  EXPECT_EQ(launch(1, 2, 0, [](int) { threadIdx.x == 0 ? __syncthreads() : void(); }), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaErrorLaunchFailure);
}

TEST_F(Emulator, FailsABarrierOfTheGridWithNoCooperativeLaunch) {
  EXPECT_EQ(launch(2, 2, 0, [](int) { cooperative_groups::this_grid().sync(); }), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaErrorLaunchFailure);
}

TEST_F(Emulator, RefusesAStreamOfAnotherContext) {
  emulator::create_context(0);
  EXPECT_EQ(launch(1, 1), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaSetDevice(0), cudaSuccess);
  EXPECT_EQ(launch(1, 1), cudaSuccess);
}

TEST_F(Emulator, RefusesWhatACaptureForbids) {
  void* more = nullptr;
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaErrorStreamCaptureUnsupported);
  EXPECT_EQ(cudaMallocFromPoolAsync(&more, 4, nullptr, stream_), cudaErrorStreamCaptureUnsupported);
  EXPECT_EQ(cudaStreamEndCapture(stream_, &graph), cudaErrorStreamCaptureInvalidated);
}

TEST_F(Emulator, ChecksLeadingDimensionsAndPointers) {
  Blas blas(0);
  const auto multiply = [&](const void* a, int64_t stride) {
    return [&, a, stride] {
      blas.multiply(Gemm{2, 2, 3, {a, stride}, {memory_, 2}, memory_, 2}, stream_, memory_);
    };
  };
  const std::array<float, 6> host{};
  multiply(memory_, 3)();
  EXPECT_TRUE(throws(multiply(memory_, 2), "invalid value", ErrorCode::device));
  EXPECT_TRUE(throws(multiply(host.data(), 3), "invalid value", ErrorCode::device));
}

TEST_F(Emulator, PoisonsFreshMemory) {
  EXPECT_TRUE(same(Tensor::empty({300'000}, DType::float32, gpu()), full({300'000}, kNaN)));
}

TEST_F(Emulator, KeepsDeviceMemoryFromTheHost) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(*static_cast<volatile char*>(memory_) = 1, "");
}

}  // namespace
}  // namespace nestrnn::test
