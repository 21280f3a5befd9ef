// Three emulated GPUs, of which the last is too old to have kernels. Work waits in its stream until
// something needs the result, so code that forgets to wait sees poison. Threads run one at a time
// between barriers: in reverse order if NESTRNN_EMULATOR_REVERSED is set. It can't see races
// between blocks, and says nothing of speed.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <cuda_runtime.h>

namespace emulator {

inline constexpr int kDevices = 3;
inline constexpr int kProcessors = 4;  // few, so that small batches reach the code for large ones
inline constexpr int kMostSharedBytes = 227 << 10;

/// What tests may watch.
struct Counters {
  int64_t launches = 0;  // of kernels, outside graphs
  int64_t products = 0;  // likewise
  int64_t captures = 0;
  int64_t graph_launches = 0;
  int64_t cooperative_launches = 0;
  int64_t uploads = 0;
  int64_t pageable_copies = 0;
  int64_t uploads_beside_graphs = 0;  // that began while another stream had a graph to run
  int64_t waits = 0;                  // of the host, for a stream
  int64_t downloaded_bytes = 0;
  int64_t calls_in_hosts_context = 0;  // or in none, where CUDA starts one on GPU 0
  int64_t live_bytes = 0;
};

Counters& counters();

/// As another thread does by waiting for the whole GPU.
bool& spoils_captures();

/// As another process does under MPS. A cooperative launch fails if it needs more.
int& free_processors();

using Work = std::function<void()>;

struct Queue {
  void* context = nullptr;
  std::deque<Work> waiting{};
  int64_t added = 0;
  int64_t end_of_last_graph = 0;  // as a count of `added`
  std::optional<std::vector<Work>> captured{};
  bool capture_failed = false;
};

/// Every entry point holds it.
std::unique_lock<std::recursive_mutex> lock();

/// Notes `status` for cudaGetLastError.
cudaError_t report(cudaError_t status);

/// Fails the next synchronisation.
void report_fault();

int current_device();

/// The thread's, which is GPU 0's primary one if it has none. Streams, kernels and memory belong to
/// one context, as CUDA's docs say.
void* current_context();
void* primary_context(int device);

/// For a call that needs a context, but has no stream to tell which.
void use_context();

/// As cuCtxCreate: a new context on that GPU, which becomes the current one.
void* create_context(int device);

bool has_graph_beside(cudaStream_t stream);

/// Adds work to a stream of the current device, or to the graph that it is capturing.
cudaError_t enqueue(cudaStream_t stream, Work work);

/// Fails, and spoils the graph, if the stream is capturing.
cudaError_t refuse_if_capturing(cudaStream_t stream);

/// Whether all these bytes lie in one live allocation.
bool is_device_memory(const void* start, size_t bytes);

/// Device memory can be read and written only while the device works.
void open_device_memory(bool open);

}  // namespace emulator

// NOLINTNEXTLINE(readability-identifier-naming)
struct CUstream_st {
  std::shared_ptr<emulator::Queue> queue;
};
