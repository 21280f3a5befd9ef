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
  StreamId stream = 0;  ///< The stream to advance.

  /// The inputs [steps, ...], with no batch axis, on any device. `submit` copies borrowed memory,
  /// so on a GPU your writes to it must have finished.
  Nest<Tensor> input;

  bool starts = false;  ///< Opens the stream first, or resets it if it is open.
  bool ends = false;    ///< Flushes and closes the stream afterwards, like `Streams::finish`.
};

/// Limits on a Batcher's batches and queue.
struct BatcherOptions {
  int64_t max_batch = 64;  ///< The most chunks in one batch.

  /// How long a chunk may wait for a fuller batch. Even at zero, the chunks that arrive during
  /// one batch make up the next.
  std::chrono::microseconds max_wait{0};

  /// The most chunks that may be queued. Beyond that, `submit` throws `overloaded`.
  int64_t max_queue = 4096;
};

/// Totals since the batcher was made, except for `queue_depth`.
struct BatcherCounters {
  int64_t queue_depth = 0;  ///< The chunks that are queued now.
  int64_t refused = 0;      ///< Chunks refused because of a full queue or a shutdown.
  int64_t succeeded = 0;    ///< Chunks answered with an output.
  int64_t failed = 0;       ///< Chunks whose run ended in an error.
  int64_t cancelled = 0;    ///< Chunks withdrawn by `Batcher::cancel`.

  /// The runs of the model that succeeded: `succeeded / batches` is the mean batch size.
  int64_t batches = 0;

  /// A histogram of the time from submission to answer, for chunks that succeeded or failed. Bucket
  /// i counts those that took under 2^i microseconds and fit no earlier bucket; the last takes all
  /// the rest.
  std::array<int64_t, 26> latency_buckets{};
  /// The sum of the latencies in the histogram.
  std::chrono::nanoseconds total_latency{0};
};

/// Gathers chunks from any threads into batches, on one thread of its own. A stream's chunks run in
/// the order of their submission. A chunk that fails affects no other chunk, and leaves its stream
/// unchanged.
class Batcher {
 public:
  /// Receives either the error or the output [steps, ...], which is on the input's device and
  /// includes any flush. It runs on the batcher's thread, or on the thread that calls `cancel`, so
  /// it should be quick and must not wait for another chunk.
  using Callback = std::function<void(Nest<Tensor> output, std::exception_ptr error)>;

  /// Starts the thread that runs batches on `streams`.
  explicit Batcher(const Streams& streams, const BatcherOptions& options = {});
  Batcher(const Batcher&) = delete;
  Batcher& operator=(const Batcher&) = delete;

  /// Calls `shutdown`.
  ~Batcher();

  /// Queues a chunk, and returns a future of its output. An accepted chunk is answered exactly
  /// once. Otherwise this throws: `invalid_argument` if the model can't take its shape,
  /// `overloaded` if the queue is full, or `cancelled` after `shutdown`.
  std::future<Nest<Tensor>> submit(Chunk chunk);
  /// Queues a chunk by the same rules, and answers through `callback`.
  void submit(Chunk chunk, Callback callback);

  /// Fails the stream's queued chunks with the error `cancelled`, and returns their number.
  int64_t cancel(StreamId stream);

  /// Refuses new chunks, and waits until the queued ones are run and answered. On the batcher's own
  /// thread, it returns without waiting.
  void shutdown();

  /// A snapshot of the counters.
  BatcherCounters counters() const;

 private:
  class Impl;

  std::shared_ptr<Impl> impl_;
};

}  // namespace nestrnn
