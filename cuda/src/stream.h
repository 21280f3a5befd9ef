#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "cuda/src/blas.h"
#include "cuda/src/kernels/kernel.h"
#include "cuda/src/recording.h"
#include "cuda/src/runtime.h"
#include "cuda/src/staging.h"

namespace nestrnn::internal::cuda {

struct LaunchShape {
  int64_t blocks;
  dim3 threads{kThreads};
  int64_t shared_bytes = 0;
};

/// For a kernel that goes through `count` elements with `for_each_index`.
LaunchShape shape_for(int64_t count);

/// A CUDA stream, and what belongs to one: a cuBLAS handle, a status word, and captured graphs.
/// Reach it through a StreamLock.
class Stream {
 public:
  /// The GPU must be current. It creates a CUDA stream, unless it is given the host application's.
  Stream(int device, cudaMemPool_t pool, cudaStream_t host_stream = nullptr);
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  /// If memory is short, it waits, calls `free_more`, and tries again.
  void* allocate(size_t bytes, const std::function<void()>& free_more = {});
  void free(void* memory, size_t bytes);
  /// Returns all the memory that was freed on this stream to the pool, and waits.
  void return_to_pool();
  void upload(const void* host, void* device, size_t bytes);
  void download(const void* device, void* host, size_t bytes);

  /// Waits for the work so far, if there has been any since the last wait.
  void wait();

  /// Like `wait`, and then throws any fault that a kernel has reported.
  void synchronize();

  /// Makes later work on this stream wait for the work so far on `earlier`.
  void wait_for(Stream& earlier);
  void wait_for(cudaStream_t earlier);

  /// Where kernels report a fault.
  int64_t* status() const { return (recording_ != nullptr ? recording_->status : status_).get(); }

  template <class Args>
  void launch(Kernel<Args> kernel, const LaunchShape& shape, const Args& args) {
    if (recording_ != nullptr)
      return recording_->launches.push_back(
          [=](Stream& stream) { stream.launch(kernel, shape, args); });
    const cudaLaunchConfig_t config = configure(shape);
    check(cudaLaunchKernelEx(&config, kernel, args), "launch a kernel");
  }

  /// Launches a kernel whose blocks wait for each other. Returns false, with nothing done, if the
  /// blocks can't all run at once, or if the stream is recording.
  template <class Args>
  bool launch_cooperatively(Kernel<Args> kernel, const LaunchShape& shape, const Args& args) {
    if (recording_ != nullptr) return false;
    cudaLaunchAttribute attribute{};
    attribute.id = cudaLaunchAttributeCooperative;
    attribute.val.cooperative = 1;
    cudaLaunchConfig_t config = configure(shape);
    config.attrs = &attribute;
    config.numAttrs = 1;
    return check_cooperative_launch(cudaLaunchKernelEx(&config, kernel, args));
  }

  void multiply(const Gemm& gemm);

  /// Stores the launches and GEMMs of `work` in `recording`, and runs none of them.
  void record(Recording& recording, const std::function<void()>& work);
  Recording* recording() const { return recording_; }

  using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  /// Captures a CUDA graph. `enqueue` may call only `launch` and `multiply`. Null if another thread
  /// invalidated the capture.
  Graph capture(const std::function<void()>& enqueue);
  void launch(const Graph& graph);

  /// Identifies a graph's work: equal keys must mean identical launches.
  using GraphKey = std::array<uintptr_t, 3>;

  /// Runs the work of `enqueue` `times` times, from a graph that is captured on the key's first
  /// use.
  void replay(const GraphKey& key, int64_t times, const std::function<void()>& enqueue);

 private:
  friend class StreamLock;

  using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;

  /// Returns the CUDA stream, and marks it busy so that the next `wait` synchronises.
  cudaStream_t busy();
  cudaLaunchConfig_t configure(const LaunchShape& shape);
  static bool check_cooperative_launch(cudaError_t status);
  void release_cached();
  Blas& blas();

  std::optional<DeviceGuard> while_destroyed_;  // first, so that it outlasts the handles below
  int device_;
  cudaMemPool_t pool_;
  std::recursive_mutex mutex_;
  OwnedStream own_;
  OwnedStream for_capture_;
  cudaStream_t stream_;
  Owned<cudaEvent_t, cudaEventDestroy> event_;
  bool is_idle_ = true;
  Recording* recording_ = nullptr;
  StatusWord status_ = make_status_word();
  std::unique_ptr<Blas> blas_;
  void* workspace_ = nullptr;
  std::unordered_multimap<size_t, void*> cached_;  // small freed blocks, for reuse on this stream
  size_t cached_bytes_ = 0;
  Staging staging_;
  std::list<std::pair<GraphKey, Graph>> graphs_;  // most recently used first
};

/// Exclusive use of a stream, with its GPU current.
class StreamLock {
 public:
  explicit StreamLock(Stream& stream)
      : stream_(stream), lock_(stream.mutex_), device_(stream.device_) {}

  Stream* operator->() const { return &stream_; }
  Stream& operator*() const { return stream_; }

 private:
  Stream& stream_;
  std::scoped_lock<std::recursive_mutex> lock_;
  DeviceGuard device_;
};

}  // namespace nestrnn::internal::cuda
