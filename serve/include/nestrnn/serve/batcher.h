#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <future>
#include <memory>

#include "nestrnn/serve/streams.h"

namespace nestrnn {

/// The next steps of one stream.
struct Chunk {
  StreamId stream = 0;

  /// [steps, ...], with no batch axis, on any device. Memory that is borrowed is copied,
  /// so on a GPU your writes to it must have finished.
  Nest<Tensor> input;

  bool starts = false;  ///< Opens the stream first, or resets it if it is open.
  bool ends = false;    ///< Closes it afterwards, with the flush of `Streams::finish`.
};

struct BatcherOptions {
  int64_t max_batch = 64;

  /// How long a chunk may wait for a fuller batch. Even with none, the chunks that arrive during
  /// one batch make up the next.
  std::chrono::microseconds max_wait{0};

  /// The most chunks that may wait.
  int64_t max_queue = 4096;
};

/// Totals since the batcher was made, but for `queue_depth`.
struct BatcherCounters {
  int64_t queue_depth = 0;
  int64_t refused = 0;
  int64_t succeeded = 0;
  int64_t failed = 0;
  int64_t cancelled = 0;

  /// The runs of the model that succeeded: `succeeded / batches` is the mean batch size.
  int64_t batches = 0;

  /// From submission to the answer, of chunks that succeeded or failed. Bucket i counts those that
  /// took under 2^i microseconds and fit no earlier bucket; the last takes all the rest.
  std::array<int64_t, 26> latency_buckets{};
  std::chrono::nanoseconds total_latency{0};
};

/// Gathers chunks from any threads into batches, on one thread of its own. A stream's chunks run in
/// the order of their submission. One that fails does so alone, and leaves its stream as it was.
class Batcher {
 public:
  /// Gets the output [steps, ...], with those of any flush, on the input's device, or else the
  /// error. It runs on the batcher's thread, or the one that cancels, so it should be quick, and
  /// wait for no other chunk.
  using Callback = std::function<void(Nest<Tensor> output, std::exception_ptr error)>;

  explicit Batcher(const Streams& streams, const BatcherOptions& options = {});
  Batcher(const Batcher&) = delete;
  Batcher& operator=(const Batcher&) = delete;

  /// Shuts down.
  ~Batcher();

  /// A chunk that is taken is answered exactly once. One that is not throws at once: overloaded if
  /// the queue is full, or cancelled after `shutdown`.
  std::future<Nest<Tensor>> submit(Chunk chunk);
  void submit(Chunk chunk, Callback callback);

  /// Answers each chunk of this stream that still waits with the error cancelled, and counts them.
  int64_t cancel(StreamId stream);

  /// Takes no more chunks, and returns when those that it has are run and answered. On the
  /// batcher's own thread, it returns at once.
  void shutdown();

  BatcherCounters counters() const;

 private:
  class Impl;

  std::shared_ptr<Impl> impl_;
};

}  // namespace nestrnn
