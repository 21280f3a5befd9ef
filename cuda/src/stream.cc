#include "cuda/src/stream.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/internal/check.h"
#include "core/internal/log.h"
#include "core/internal/packed.h"
#include "cuda/src/kernels/status_word.h"

namespace nestrnn::internal::cuda {
namespace {

constexpr size_t kMaxCachedGraphs = 32;

// Small freed blocks are cached: a call to the pool costs about as much as a launch, and a nest has
// many small leaves. A cached block would hide a use after free from the sanitizers.
#ifdef NESTRNN_SANITIZED
constexpr size_t kMaxCachedBlockBytes = 0;
#else
constexpr size_t kMaxCachedBlockBytes = size_t{1} << 20;
#endif
constexpr size_t kMaxCachedBytes = size_t{32} << 20;
constexpr size_t kMinBlockBytes = 512;  // what the pool spends on even the smallest

// Non-blocking, so that it never waits for the host's work on the legacy stream.
cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  return stream;
}

}  // namespace

LaunchShape shape_for(int64_t count) {
  constexpr int64_t kMaxBlocks = 1 << 16;  // many times what any GPU runs at once
  return {std::min(ceil_div(count, kThreads), kMaxBlocks)};
}

Stream::Stream(int device, cudaMemPool_t pool, cudaStream_t host_stream)
    : device_(device),
      pool_(pool),
      own_(host_stream == nullptr ? new_stream() : nullptr),
      stream_(host_stream == nullptr ? own_.get() : host_stream) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "make an event");
  event_.reset(event);
}

Stream::~Stream() {
  try {
    while_destroyed_.emplace(device_);
    if (staging_.is_in_use()) log_if_failed(cudaStreamSynchronize(stream_), "finish its work");
    release_cached();
    if (workspace_ != nullptr) log_if_failed(cudaFreeAsync(workspace_, stream_), "free memory");
  } catch (const std::exception& error) {
    write_log(LogLevel::debug, error.what());  // as happens while the process ends
  }
}

cudaStream_t Stream::busy() {
  is_idle_ = false;
  return stream_;
}

void* Stream::allocate(size_t bytes, const std::function<void()>& free_more) {
  if (const auto cached = cached_.extract(bytes)) {
    cached_bytes_ -= std::max(bytes, kMinBlockBytes);
    return cached.mapped();
  }
  void* memory = nullptr;
  cudaError_t status = cudaMallocFromPoolAsync(&memory, bytes, pool_, busy());
  if (status == cudaErrorMemoryAllocation) {
    // Freed memory may still be pending in the stream, or fragmented in the pool.
    std::ignore = cudaGetLastError();
    return_to_pool();
    if (free_more) free_more();
    check(cudaMemPoolTrimTo(pool_, 0), "give memory back");
    status = cudaMallocFromPoolAsync(&memory, bytes, pool_, busy());
  }
  if (status != cudaSuccess) check(status, fmt::format("allocate {} bytes", bytes));
  return memory;
}

void Stream::free(void* memory, size_t bytes) {
  if (bytes > kMaxCachedBlockBytes)
    return log_if_failed(cudaFreeAsync(memory, stream_), "free memory");
  if (cached_bytes_ > kMaxCachedBytes) release_cached();
  cached_.emplace(bytes, memory);
  cached_bytes_ += std::max(bytes, kMinBlockBytes);
}

void Stream::return_to_pool() {
  release_cached();
  check(cudaStreamSynchronize(stream_), "finish its work");
}

void Stream::release_cached() {
  for (const auto& block : cached_)
    log_if_failed(cudaFreeAsync(block.second, stream_), "free memory");
  cached_.clear();
  cached_bytes_ = 0;
}

void Stream::wait() {
  if (recording_ != nullptr) fail(ErrorCode::device, "cuda: a plan can't wait between its kernels");
  if (is_idle_) return;
  check(cudaStreamSynchronize(stream_), "finish its work");
  is_idle_ = true;
  staging_.reset();
}

// The copy may not have begun when this returns. So it reads from staging memory, which lasts until
// the next wait; if the data doesn't fit there, this waits for the copy.
void Stream::upload(const void* host, void* device, size_t bytes) {
  if (recording_ != nullptr)
    fail(ErrorCode::device, "cuda: a plan can't upload between its kernels");
  std::byte* staged = staging_.take(bytes);
  if (staged != nullptr) host = std::memcpy(staged, host, bytes);
  check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, busy()), "copy to the GPU");
  if (staged == nullptr) wait();
}

void Stream::download(const void* device, void* host, size_t bytes) {
  if (bytes == 0) return synchronize();
  std::byte* staged = staging_.take(bytes);
  check(cudaMemcpyAsync(staged != nullptr ? staged : host, device, bytes, cudaMemcpyDeviceToHost,
                        busy()),
        "copy from the GPU");
  synchronize();  // which keeps the last block of `staging_`
  if (staged != nullptr) std::memcpy(host, staged, bytes);
}

void Stream::synchronize() {
  wait();
  const int64_t word = std::exchange(*status_, 0);
  constexpr std::array kWhat{"", "gather: index", "reversal: length", "scatter: index"};
  require(word == 0, "cuda:{}: an earlier {} {} is out of range", device_,
          kWhat[static_cast<size_t>(fault_of(word))], value_of(word));
}

void Stream::wait_for(Stream& earlier) {
  const StreamLock lock(earlier);
  if (!earlier.is_idle_) wait_for(earlier.stream_);
}

void Stream::wait_for(cudaStream_t earlier) {
  check(cudaEventRecord(event_.get(), earlier), "record an event");
  check(cudaStreamWaitEvent(busy(), event_.get(), 0), "wait for an event");
}

cudaLaunchConfig_t Stream::configure(const LaunchShape& shape) {
  if (shape.blocks > std::numeric_limits<int32_t>::max()) {
    fail(ErrorCode::limit_exceeded, "cuda: {} blocks are too many for one launch", shape.blocks);
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(shape.blocks));
  config.blockDim = shape.threads;
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = busy();
  return config;
}

// Another process may hold some multiprocessors, as under MPS.
bool Stream::check_cooperative_launch(cudaError_t status) {
  if (status == cudaErrorCooperativeLaunchTooLarge || status == cudaErrorNotSupported) {
    std::ignore = cudaGetLastError();
    return false;
  }
  check(status, "launch a kernel");
  return true;
}

Blas& Stream::blas() {
  if (!blas_) blas_ = std::make_unique<Blas>(device_);
  return *blas_;
}

void Stream::multiply(const Gemm& gemm) {
  if (recording_ != nullptr) {
    recording_->launches.emplace_back(
        [gemm, workspace = recording_->workspace.get()](Stream& stream) {
          stream.blas().multiply(gemm, stream.busy(), workspace, Recording::kWorkspaceBytes);
        });
    return;
  }
  if (workspace_ == nullptr) workspace_ = allocate(Blas::kWorkspaceBytes);
  blas().multiply(gemm, busy(), workspace_);
}

void Stream::record(Recording& recording, const std::function<void()>& work) {
  recording_ = &recording;
  try {
    work();
  } catch (...) {
    recording_ = nullptr;
    throw;
  }
  recording_ = nullptr;
}

// Captures on a separate stream, since the host's may not allow capture, or may be in use by other
// threads.
Stream::Graph Stream::capture(const std::function<void()>& enqueue) {
  blas();
  if (for_capture_ == nullptr) for_capture_.reset(new_stream());
  check(cudaStreamBeginCapture(for_capture_.get(), cudaStreamCaptureModeThreadLocal),
        "capture a graph");
  cudaStream_t usual = std::exchange(stream_, for_capture_.get());
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(std::exchange(stream_, usual), &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  // A host thread that synchronises the whole GPU invalidates any capture.
  if (status == cudaErrorStreamCaptureInvalidated) {
    std::ignore = cudaGetLastError();
    return nullptr;
  }
  if (failure) std::rethrow_exception(failure);
  check(status, "capture a graph");
  cudaGraphExec_t ready = nullptr;
  check(cudaGraphInstantiate(&ready, graph.get(), 0), "instantiate a graph");
  return Graph(ready);
}

void Stream::launch(const Graph& graph) {
  check(cudaGraphLaunch(graph.get(), busy()), "launch a graph");
}

void Stream::replay(const GraphKey& key, int64_t times, const std::function<void()>& enqueue) {
  if (times == 0) return;
  const auto known = std::ranges::find(graphs_, key, &std::pair<GraphKey, Graph>::first);
  if (known != graphs_.end() && recording_ == nullptr) {
    graphs_.splice(graphs_.begin(), graphs_, known);
  } else {
    if (recording_ == nullptr && workspace_ == nullptr)
      workspace_ = allocate(Blas::kWorkspaceBytes);
    Graph graph = recording_ == nullptr ? capture(enqueue) : nullptr;
    if (graph == nullptr) {
      for (int64_t i = 0; i < times; ++i) enqueue();
      return;
    }
    graphs_.emplace_front(key, std::move(graph));
    if (graphs_.size() > kMaxCachedGraphs) graphs_.pop_back();
  }
  for (int64_t i = 0; i < times; ++i) launch(graphs_.front().second);
}

}  // namespace nestrnn::internal::cuda
