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

/// Lists, since moving a request from one to another can't fail, and so can't lose it.
using Requests = std::list<Request>;

/// The requests that wait. Only the first of each stream is ready to join a batch.
class RequestQueue {
 public:
  int64_t size() const { return size_; }

  /// In the order in which they became ready.
  const Requests& ready() const { return ready_; }

  /// Takes the only request of `one`, unless it throws.
  void push(Requests& one);

  Requests take_ready(int64_t most) noexcept;
  Requests take_all_of(StreamId stream) noexcept;

 private:
  Requests ready_;
  // Has a list, perhaps empty, for each stream with a request that is ready.
  std::unordered_map<StreamId, Requests, StreamHash> behind_;
  int64_t size_ = 0;
};

}  // namespace nestrnn::internal
