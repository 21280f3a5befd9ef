#include "shards.h"

#include <algorithm>

#include <fmt/format.h>

#include "nestrnn/core/error.h"

namespace nestrnn::server {

// Reserves capacity for a new stream, from before its first chunk is queued until the chunk has
// run.
class Shards::Admission {
 public:
  Admission(Shards& shards, StreamId id) : shards_(shards), id_(id) {
    const std::scoped_lock lock(shards.admission_mutex_);
    if (!shards.starting_.contains(id) && !shards.shard_of(id).streams.contains(id))
      shards.check_capacity(1);
    ++shards.starting_[id];
  }
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;
  ~Admission() {
    const std::scoped_lock lock(shards_.admission_mutex_);
    const auto found = shards_.starting_.find(id_);
    if (--found->second == 0) shards_.starting_.erase(found);
  }

 private:
  Shards& shards_;
  StreamId id_;
};

// Any table may get all the streams. Until it does, its capacity takes only address space.
Shards::Shards(const Model& model, int count, const StreamsOptions& streams,
               const BatcherOptions& batcher)
    : capacity_(streams.capacity),
      max_queue_(batcher.max_queue),
      staging_(model, {.capacity = streams.capacity}) {
  for (int i = 0; i < count; ++i) shards_.emplace_back(model, streams, batcher);
}

size_t Shards::index_of(StreamId id) const {
  // Fibonacci hashing, since clients' ids may all be even.
  return ((id * 0x9E3779B97F4A7C15) >> 32) * shards_.size() >> 32;
}

void Shards::check_capacity(int64_t more) {
  if (size() + std::ssize(starting_) + more <= capacity_) return;
  const auto is_pending = [&](const auto& entry) {
    return !shard_of(entry.first).streams.contains(entry.first);
  };
  // In this order, a stream that opens in between may be counted twice, but is never missed.
  const int64_t pending = std::ranges::count_if(starting_, is_pending);
  if (pending + size() + more > capacity_) {
    throw Error(ErrorCode::overloaded,
                fmt::format("the table is full, at {} sequences (--capacity)", capacity_));
  }
}

Nest<Tensor> Shards::run(const Chunk& chunk) {
  std::optional<Admission> admission;
  try {
    if (chunk.starts && !chunk.ends) admission.emplace(*this, chunk.stream);
    // Counting all queues takes a lock for each, so it is left out while they can't be full.
    if (running_ >= max_queue_ && counters().queue_depth >= max_queue_) {
      throw Error(ErrorCode::overloaded,
                  fmt::format("the queue is full, at {} chunks (--max-queue)", max_queue_));
    }
  } catch (const Error&) {
    ++refused_;
    throw;
  }
  std::future<Nest<Tensor>> answer = shard_of(chunk.stream).batcher.submit(chunk);
  ++running_;
  answer.wait();
  --running_;
  return answer.get();
}

void Shards::close(StreamId id) {
  shard_of(id).batcher.cancel(id);
  shard_of(id).streams.close(id);
}

ArrayFile Shards::export_state(StreamId id) { return shard_of(id).streams.export_state({&id, 1}); }

size_t Shards::import_state(const ArrayFile& state) {
  const std::scoped_lock lock(admission_mutex_);
  const std::vector<StreamId> ids = staging_.import_state(state);
  std::vector<std::vector<StreamId>> parts;
  size_t filled = 0;
  try {
    parts.resize(shards_.size());
    for (const StreamId id : ids) {
      if (starting_.contains(id) || shard_of(id).streams.contains(id))
        throw Error(ErrorCode::already_exists, "a sequence in this state is open already");
      parts[index_of(id)].push_back(id);
    }
    check_capacity(std::ssize(ids));
    for (; filled < parts.size(); ++filled) {
      if (!parts[filled].empty())
        shards_[filled].streams.import_state(staging_.export_and_close(parts[filled]));
    }
  } catch (...) {
    staging_.expire({});
    for (size_t i = 0; i < filled; ++i) {
      for (const StreamId id : parts[i]) shards_[i].streams.close(id);
    }
    throw;
  }
  return ids.size();
}

void Shards::shutdown() {
  for (Shard& shard : shards_) shard.batcher.shutdown();
}

ArrayFile Shards::shut_down_and_export() {
  shutdown();
  const std::scoped_lock lock(admission_mutex_);
  for (const Shard& shard : shards_) staging_.import_state(shard.streams.export_state());
  return staging_.export_and_close(staging_.ids());
}

int64_t Shards::size() const {
  int64_t total = 0;
  for (const Shard& shard : shards_) total += shard.streams.size();
  return total;
}

int64_t Shards::count_nan() const {
  int64_t total = 0;
  for (const Shard& shard : shards_) total += shard.streams.count_nan();
  return total;
}

BatcherCounters Shards::counters() const {
  BatcherCounters total{.refused = refused_};
  for (const Shard& shard : shards_) {
    const BatcherCounters part = shard.batcher.counters();
    total.queue_depth += part.queue_depth;
    total.refused += part.refused;
    total.succeeded += part.succeeded;
    total.failed += part.failed;
    total.cancelled += part.cancelled;
    total.batches += part.batches;
    total.total_latency += part.total_latency;
    std::ranges::transform(total.latency_buckets, part.latency_buckets,
                           total.latency_buckets.begin(), std::plus());
  }
  return total;
}

}  // namespace nestrnn::server
