// Streams, events and graphs.
#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "emulator.h"

// NOLINTBEGIN(readability-identifier-naming)
struct CUevent_st {
  std::shared_ptr<emulator::Queue> queue;
  int64_t position = 0;
};
struct CUgraph_st {
  std::vector<emulator::Work> work;
};
struct CUgraphExec_st {
  std::shared_ptr<const std::vector<emulator::Work>> work;
};
// NOLINTEND(readability-identifier-naming)

namespace emulator {
namespace {

constexpr size_t kMostWaiting = 4096;

bool faulted = false;

std::vector<std::weak_ptr<Queue>>& queues() {
  static auto& all = *new std::vector<std::weak_ptr<Queue>>;
  return all;
}

std::shared_ptr<Queue> new_queue(void* context) {
  const auto held = lock();
  std::erase_if(queues(), std::mem_fn(&std::weak_ptr<Queue>::expired));
  auto queue = std::make_shared<Queue>(Queue{context});
  queues().push_back(queue);
  return queue;
}

void run_next(Queue& queue) {
  const Work work = std::move(queue.waiting.front());
  queue.waiting.pop_front();
  work();
}

// Runs the work that was added to the queue before `position`. Other streams take turns with it, as
// on a GPU, unless this is itself a stream's wait for an event.
void drain(Queue& queue, int64_t position = std::numeric_limits<int64_t>::max()) {
  static int depth = 0;
  if (queue.waiting.empty()) return;
  if (depth++ == 0) open_device_memory(true);
  while (!queue.waiting.empty() && queue.added - std::ssize(queue.waiting) < position) {
    run_next(queue);
    for (size_t i = 0; depth == 1 && i < queues().size(); ++i) {
      const std::shared_ptr<Queue> other = queues()[i].lock();
      if (other != nullptr && other.get() != &queue && !other->waiting.empty()) run_next(*other);
    }
  }
  if (--depth == 0) open_device_memory(false);
}

}  // namespace

cudaStream_t legacy_stream() {
  static CUstream_st& stream = *new CUstream_st{new_queue(primary_context(0))};
  return &stream;
}

bool has_graph_beside(cudaStream_t stream) {
  return std::ranges::any_of(queues(), [&](const std::weak_ptr<Queue>& entry) {
    const std::shared_ptr<Queue> other = entry.lock();
    return other != nullptr && other != stream->queue &&
           other->added - std::ssize(other->waiting) < other->end_of_last_graph;
  });
}

void report_fault() { faulted = true; }

cudaError_t enqueue(cudaStream_t stream, Work work) {
  // The back end must name its stream, and never fall on the default one by accident.
  if (stream == nullptr) return report(cudaErrorInvalidResourceHandle);
  Queue& queue = *stream->queue;
  if (queue.captured) {
    queue.captured->push_back(std::move(work));
    return cudaSuccess;
  }
  queue.waiting.push_back(std::move(work));
  ++queue.added;
  if (queue.waiting.size() > kMostWaiting) drain(queue);
  return cudaSuccess;
}

cudaError_t refuse_if_capturing(cudaStream_t stream) {
  if (stream == nullptr) return report(cudaErrorInvalidResourceHandle);
  if (!stream->queue->captured) return cudaSuccess;
  stream->queue->capture_failed = true;
  return report(cudaErrorStreamCaptureUnsupported);
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st{new_queue(current_context())};
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto held = lock();
  use_context();
  drain(*stream->queue);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto held = lock();
  if (const cudaError_t status = refuse_if_capturing(stream)) return status;
  ++counters().waits;
  drain(*stream->queue);
  return std::exchange(faulted, false) ? report(cudaErrorLaunchFailure) : cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  use_context();
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto held = lock();
  if (const cudaError_t status = refuse_if_capturing(stream)) return status;
  *event = {stream->queue, stream->queue->added};
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto held = lock();
  if (const cudaError_t status = refuse_if_capturing(stream)) return status;
  if (event->queue == nullptr) return cudaSuccess;
  return enqueue(stream, [recorded = *event] { drain(*recorded.queue, recorded.position); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const auto held = lock();
  if (const cudaError_t status = refuse_if_capturing(stream)) return status;
  ++counters().captures;
  stream->queue->captured.emplace();
  stream->queue->capture_failed = spoils_captures();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto held = lock();
  std::optional<std::vector<Work>> work = std::exchange(stream->queue->captured, {});
  *graph = nullptr;
  if (std::exchange(stream->queue->capture_failed, false) || !work)
    return report(cudaErrorStreamCaptureInvalidated);
  *graph = new CUgraph_st{std::move(*work)};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* ready, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *ready = new CUgraphExec_st{std::make_shared<const std::vector<Work>>(graph->work)};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream) {
  const auto held = lock();
  if (const cudaError_t status = refuse_if_capturing(stream)) return status;
  if (stream->queue->context != current_context()) return report(cudaErrorInvalidResourceHandle);
  ++counters().graph_launches;
  stream->queue->end_of_last_graph = stream->queue->added + 1;
  return enqueue(stream, [all = ready->work] {
    for (const Work& work : *all) work();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) {
  use_context();
  delete ready;
  return cudaSuccess;
}
