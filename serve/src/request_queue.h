#pragma once

#include <list>
#include <unordered_map>

#include "nestrnn/serve/batcher.h"
#include "serve/src/stream_index.h"

namespace nestrnn::internal {

struct Request {
  Chunk chunk;
  Batcher::Callback callback;
  Clock::time_point arrival{};

  // The answer.
  Nest<Tensor> output{};
  std::exception_ptr error{};
};

/// A list, since splicing a request between lists can't fail, and so can't lose it.
using Requests = std::list<Request>;

/// The queued requests. Only each stream's first request is ready to join a batch.
class RequestQueue {
 public:
  int64_t size() const { return size_; }

  /// In the order in which they became ready.
  const Requests& ready() const { return ready_; }

  /// Moves the one request of `single` into the queue. If this throws, `single` keeps it.
  void push(Requests& single);

  Requests take_ready(int64_t max_count) noexcept;
  Requests take_all_of(StreamId stream) noexcept;

 private:
  Requests ready_;
  // For each stream with a ready request, its later requests, which may be none.
  std::unordered_map<StreamId, Requests, StreamHash> backlogs_;
  int64_t size_ = 0;
};

}  // namespace nestrnn::internal
