// A table of streams runs one batch at a time, so the server has a table and a batcher for each
// core. Together they act as one, with one capacity and one limit on the queue.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "nestrnn/serve/batcher.h"

namespace nestrnn::server {

/// Any thread may call it.
class Shards {
 public:
  Shards(const Model& model, int count, const StreamsOptions& streams,
         const BatcherOptions& batcher);

  const Model& model() const { return staging_.model(); }

  /// Waits for the chunk's output.
  Nest<Tensor> run(const Chunk& chunk);

  /// Also cancels its waiting chunks.
  void close(StreamId id);

  ArrayFile export_state(StreamId id);

  /// Opens all the exported streams or none, and returns their number.
  size_t import_state(const ArrayFile& state);

  /// Answers the queued chunks, and refuses new ones from then on.
  void shutdown();

  /// Shuts down, and then exports all the streams.
  ArrayFile shut_down_and_export();

  /// Neither `size` nor `counters` waits for a batch.
  int64_t size() const;
  BatcherCounters counters() const;

  int64_t count_nan() const;

 private:
  struct Shard {
    Shard(const Model& model, const StreamsOptions& table, const BatcherOptions& options)
        : streams(model, table), batcher(streams, options) {}

    Streams streams;
    Batcher batcher;
  };
  class Admission;

  size_t index_of(StreamId id) const;
  Shard& shard_of(StreamId id) { return shards_[index_of(id)]; }
  void check_capacity(int64_t more);

  int64_t capacity_;
  int64_t max_queue_;
  std::deque<Shard> shards_;

  std::mutex admission_mutex_;
  std::unordered_map<StreamId, int> starting_;  // the chunks that may open each stream
  Streams staging_;                             // splits and joins files, under that mutex
  std::atomic<int64_t> running_ = 0;            // chunks that wait or run
  std::atomic<int64_t> refused_ = 0;
};

}  // namespace nestrnn::server
