// Two emulated GPUs. Work waits in its stream until something needs the result, so code that
// forgets to wait sees poison. Threads run one at a time between barriers: in reverse order if
// NESTRNN_EMULATOR_REVERSED is set. It can't see races between blocks, and says nothing of speed.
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

inline constexpr int kDevices = 2;
inline constexpr int kProcessors = 4;  // few, so that small batches reach the code for large ones
inline constexpr int kMostSharedBytes = 227 << 10;

/// What tests may watch.
struct Counters {
  int64_t launches = 0;  // of kernels, outside graphs
  int64_t products = 0;  // likewise
  int64_t captures = 0;
  int64_t graph_launches = 0;
  int64_t uploads = 0;
  int64_t waits = 0;  // of the host, for a stream
  int64_t downloaded_bytes = 0;
  int64_t live_bytes = 0;
};

Counters& counters();

/// As another thread does by waiting for the whole GPU.
bool& spoils_captures();

using Work = std::function<void()>;

struct Queue {
  int device = 0;
  std::deque<Work> waiting{};
  int64_t added = 0;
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
