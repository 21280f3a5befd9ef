#include "nestrnn/serve/batcher.h"

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <mutex>
#include <ranges>
#include <system_error>
#include <thread>

#include "core/internal/check.h"
#include "core/internal/log.h"
#include "core/internal/tensor_access.h"
#include "core/internal/while_waiting.h"
#include "serve/src/run_requests.h"

namespace nestrnn {

using namespace internal;

namespace {

constexpr std::chrono::hours kMaxWait{1};

void answer(StreamTable& table, Requests& requests) {
  for (const Request& request : requests) table.release(request.chunk.stream);
  for (Request& request : requests) {
    try {
      request.callback(request.error ? Nest<Tensor>() : std::move(request.output), request.error);
    } catch (...) {
      write_log(LogLevel::warning, "a callback of the batcher threw an exception, which is lost");
    }
  }
}

}  // namespace

class [[gnu::visibility("hidden")]] Batcher::Impl {
 public:
  Impl(Streams streams, const BatcherOptions& options)
      : streams_(std::move(streams)), table_(StreamTable::of(streams_)), options_(options) {
    require(options.max_batch >= 1 && options.max_queue >= 1,
            "Batcher: expected a max_batch and max_queue of 1 or more, got {} and {}",
            options.max_batch, options.max_queue);
    require(options.max_wait.count() >= 0 && options.max_wait <= kMaxWait,
            "Batcher: expected a max_wait from zero to an hour, got {} microseconds",
            options.max_wait.count());
  }

  // The thread holds its own shared_ptr, since a callback may destroy the Batcher.
  void start(std::shared_ptr<Impl> self) {
    try {
      thread_ = std::thread([impl = std::move(self)] { impl->serve(); });
    } catch (const std::system_error& error) {
      fail(ErrorCode::limit_exceeded, "Batcher: can't start a thread: {}", error.what());
    }
    thread_id_ = thread_.get_id();
  }

  const Model& model() const { return table_.model(); }

  void submit(Requests single) {
    const StreamId stream = single.front().chunk.stream;
    table_.hold(stream);
    try {
      table_.prepare_for_chunk(single.front().chunk.input);  // here, so that no other stream waits
      enqueue(single);
    } catch (...) {
      table_.release(stream);
      throw;
    }
  }

  int64_t cancel(StreamId stream) {
    const std::exception_ptr error = std::make_exception_ptr(
        Error(ErrorCode::cancelled, fmt::format("stream {}: the chunk was cancelled", stream)));
    std::unique_lock lock(mutex_);
    Requests requests = queue_.take_all_of(stream);
    counters_.cancelled += std::ssize(requests);
    lock.unlock();
    for (Request& request : requests) request.error = error;
    answer(table_, requests);
    return std::ssize(requests);
  }

  void shutdown(bool is_destructor) {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_one();
    if (std::this_thread::get_id() == thread_id_) {
      if (is_destructor) thread_.detach();
      return;
    }
    const std::scoped_lock lock(join_mutex_);
    if (thread_.joinable()) thread_.join();
  }

  BatcherCounters counters() {
    const std::scoped_lock lock(mutex_);
    counters_.queue_depth = queue_.size();
    return counters_;
  }

 private:
  void enqueue(Requests& single) {
    std::unique_lock lock(mutex_);
    if (stopping_ || queue_.size() >= options_.max_queue) {
      ++counters_.refused;
      if (stopping_) fail(ErrorCode::cancelled, "the batcher has shut down");
      fail(ErrorCode::overloaded, "the queue is full, at {} chunks (max_queue)", queue_.size());
    }
    single.front().arrival = Clock::now();
    queue_.push(single);
    const bool wakes = queue_.size() == 1 || is_full();
    lock.unlock();
    if (wakes) changed_.notify_one();
  }

  // True if waiting could not make the next batch larger.
  bool is_full() const {
    return std::ssize(queue_.ready()) >= options_.max_batch || queue_.size() >= options_.max_queue;
  }

  void wait_for_batch(std::unique_lock<std::mutex>& lock) {
    while (!stopping_ && !is_full()) {
      if (queue_.size() == 0) {
        changed_.wait(lock);
        continue;
      }
      const auto earliest = std::ranges::min_element(queue_.ready(), {}, &Request::arrival);
      const Clock::time_point deadline = earliest->arrival + options_.max_wait;
      if (Clock::now() >= deadline) break;
      changed_.wait_until(lock, deadline);
    }
  }

  void count(const Requests& requests, int64_t batches) {
    const std::scoped_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    counters_.batches += batches;
    for (const Request& request : requests) {
      ++(request.error ? counters_.failed : counters_.succeeded);
      const Clock::duration latency = now - request.arrival;
      const uint64_t micro = latency / std::chrono::microseconds(1);
      auto& buckets = counters_.latency_buckets;
      ++buckets[std::min<size_t>(std::bit_width(micro), buckets.size() - 1)];
      counters_.total_latency += latency;
    }
  }

  // The inputs of the first requests that are ready. The requests stay queued, so that they can
  // still be cancelled.
  struct Staged {
    Nest<Tensor> inputs{};
    int64_t requests = 0;
    int64_t cancelled = 0;  // the counter at the time
  };

  // Stages only a full batch, since a smaller one might still grow.
  Staged stage() noexcept try {
    std::unique_lock lock(mutex_);
    if (!is_full()) return {};
    Requests copies;
    for (const Request& request : queue_.ready() | std::views::take(options_.max_batch))
      copies.push_back({request.chunk, {}});
    const int64_t cancelled = counters_.cancelled;
    lock.unlock();
    return {stage_inputs(model(), copies), std::ssize(copies), cancelled};
  } catch (...) {
    return {};  // the run meets the same failure, and reports it
  }

  // Drops `staged` if a cancellation may have changed which requests come first.
  Requests next_batch(Staged& staged) {
    std::unique_lock lock(mutex_);
    if (counters_.cancelled != staged.cancelled) staged = {};
    if (staged.requests > 0) return queue_.take_ready(staged.requests);
    wait_for_batch(lock);
    return queue_.take_ready(options_.max_batch);
  }

  void serve() {
    for (Staged next; true;) {
      Requests requests = next_batch(next);
      if (requests.empty()) return;  // it has shut down
      const Staged staged = std::exchange(next, {});
      int64_t batches = 0;
      {
        // While a GPU runs this batch, the next one's inputs are copied to it.
        const WhileWaiting meanwhile([this, &next] { next = stage(); });
        batches = run_requests(table_, requests, staged.inputs);
      }
      count(requests, batches);
      answer(table_, requests);
    }
  }

  Streams streams_;
  StreamTable& table_;
  BatcherOptions options_;
  std::mutex mutex_;
  std::condition_variable changed_;
  RequestQueue queue_;
  BatcherCounters counters_;
  bool stopping_ = false;
  std::mutex join_mutex_;
  std::thread thread_;
  std::thread::id thread_id_;
};

Batcher::Batcher(const Streams& streams, const BatcherOptions& options)
    : impl_(std::make_shared<Impl>(streams, options)) {
  impl_->start(impl_);
}

Batcher::~Batcher() { impl_->shutdown(true); }

void Batcher::submit(Chunk chunk, Callback callback) {
  require(callback != nullptr, "Batcher: expected a callback, got an empty one");
  check_chunk(impl_->model(), chunk);
  for (Tensor& leaf : chunk.input.leaves()) {
    if (is_traced(leaf)) fail_traced(leaf);
    if (!is_borrowed(leaf)) continue;
    leaf = leaf.clone();
    synchronize(leaf.device());  // the caller may refill its memory once this returns
  }
  Requests single;
  single.push_back({std::move(chunk), std::move(callback)});
  // Holds its own shared_ptr, since the callback may destroy the Batcher before this returns.
  std::shared_ptr(impl_)->submit(std::move(single));
}

std::future<Nest<Tensor>> Batcher::submit(Chunk chunk) {
  const auto promise = std::make_shared<std::promise<Nest<Tensor>>>();
  std::future<Nest<Tensor>> future = promise->get_future();
  submit(std::move(chunk), [promise](Nest<Tensor> output, const std::exception_ptr& error) {
    error ? promise->set_exception(error) : promise->set_value(std::move(output));
  });
  return future;
}

int64_t Batcher::cancel(StreamId stream) { return impl_->cancel(stream); }

void Batcher::shutdown() { impl_->shutdown(false); }

BatcherCounters Batcher::counters() const { return impl_->counters(); }

}  // namespace nestrnn
