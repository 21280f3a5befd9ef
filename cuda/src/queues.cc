// Which stream work and memory go to.
//
// Outside a session, every thread uses the GPU's default stream, so tensors pass freely between
// threads. A session's call starts after the default stream's work so far, runs on the session's
// own stream, and waits for that stream at the end. Memory that a call both allocates and frees is
// freed on the session's stream. Older memory may have readers on another stream, so it is freed
// only after the call.
#include <atomic>
#include <vector>

#include "core/internal/log.h"
#include "core/internal/while_waiting.h"
#include "cuda/src/cuda_backend.h"

namespace nestrnn::internal::cuda {
namespace {

struct Block {
  void* memory;
  size_t bytes;
  uint64_t allocated_in;  // the id of a call, or 0
};

struct Call {
  const CudaBackend* backend;
  Stream* stream;
  uint64_t id;
  Call* outer;
  std::vector<Block> dropped{};
};

constinit thread_local Call* innermost = nullptr;

Call* current_call(const CudaBackend& backend) {
  Call* call = innermost;
  while (call != nullptr && call->backend != &backend) call = call->outer;
  return call;
}

void release(const CudaBackend& backend, const Block& block) noexcept {
  try {
    Call* call = current_call(backend);
    if (call != nullptr && call->id != block.allocated_in) {
      call->dropped.push_back(block);
    } else {
      backend.stream()->free(block.memory, block.bytes);
    }
  } catch (const std::exception& error) {
    write_log(LogLevel::debug, error.what());  // as happens while the process ends
  }
}

// Allocates from a recording's arena. The block returns to the arena when its tensor is freed.
std::shared_ptr<void> allocate_from_arena(const std::shared_ptr<Recording::Arena>& arena,
                                          size_t bytes,
                                          const std::function<std::shared_ptr<void>()>& allocate) {
  void* memory = nullptr;
  if (const auto fit = arena->unused.lower_bound(bytes);
      fit != arena->unused.end() && fit->first <= 2 * bytes) {
    std::tie(bytes, memory) = *fit;
    arena->unused.erase(fit);
  } else {
    memory = arena->blocks.emplace_back(allocate()).get();
  }
  return {memory, [arena, bytes](void* block) {
            try {
              arena->unused.emplace(bytes, block);
            } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it just isn't reused
            }
          }};
}

class SessionQueue final : public DeviceQueue {
 public:
  SessionQueue(const CudaBackend& backend, cudaMemPool_t pool, cudaStream_t host_stream)
      : backend_(backend), stream_(backend.device(), pool, host_stream) {}

  void run(const std::function<void()>& work) override {
    static std::atomic<uint64_t> calls{0};
    StreamLock(stream_)->wait_for(*backend_.stream());
    Call call{&backend_, &stream_, ++calls, innermost};
    innermost = &call;
    std::exception_ptr failure;
    const auto attempt = [&](const std::function<void()>& action) {
      try {
        action();
      } catch (...) {
        if (!failure) failure = std::current_exception();
      }
    };
    attempt(work);
    run_meanwhile();
    attempt([&] {
      StreamLock(stream_)->synchronize();
    });  // after a failure too, since kernels may be running
    innermost = call.outer;
    for (const Block& block : call.dropped) release(backend_, block);
    if (failure) std::rethrow_exception(failure);
  }

 private:
  const CudaBackend& backend_;
  Stream stream_;
};

}  // namespace

void run_meanwhile() noexcept {
  Call* const call = std::exchange(innermost, nullptr);
  WhileWaiting::run();
  innermost = call;
}

StreamLock CudaBackend::stream() const {
  const Call* call = current_call(*this);
  return StreamLock(call != nullptr ? *call->stream : *default_stream_);
}

std::shared_ptr<void> CudaBackend::allocate(size_t bytes) const {
  if (bytes == 0) return nullptr;
  Call* call = current_call(*this);
  const uint64_t allocated_in = call != nullptr ? call->id : 0;
  const StreamLock lock = stream();
  // The session's stream is idle once this runs, so the blocks that its call has dropped can go.
  const auto free_more = [&] {
    if (call == nullptr) return;
    const StreamLock shared(*default_stream_);
    for (const Block& block : std::exchange(call->dropped, {}))
      shared->free(block.memory, block.bytes);
    shared->return_to_pool();
  };
  const auto from_pool = [&]() -> std::shared_ptr<void> {
    return {lock->allocate(bytes, free_more), [this, bytes, allocated_in](void* memory) {
              release(*this, {memory, bytes, allocated_in});
            }};
  };
  return lock->recording() != nullptr
             ? allocate_from_arena(lock->recording()->arena, bytes, from_pool)
             : from_pool();
}

void CudaBackend::upload(const void* host, void* device, size_t bytes) const {
  if (bytes > 0) stream()->upload(host, device, bytes);
}

void CudaBackend::download(const void* device, void* host, size_t bytes) const {
  stream()->download(device, host, bytes);
}

void CudaBackend::synchronize() const { stream()->synchronize(); }

std::shared_ptr<void> CudaBackend::guard(std::shared_ptr<void> owner) const {
  return {nullptr, [this, held = std::move(owner)](void*) {
            try {
              stream()->wait();
            } catch (const std::exception& error) {
              write_log(LogLevel::debug, error.what());
            }
          }};
}

void CudaBackend::wait_for_host_stream() const noexcept {
  try {
    StreamLock(*default_stream_)->wait_for(cudaStreamLegacy);
  } catch (const std::exception& error) {
    write_log(LogLevel::debug, error.what());  // as happens while the process ends
  }
}

std::unique_ptr<DeviceQueue> CudaBackend::make_queue(std::optional<void*> hosts_stream) const {
  auto* host_stream = static_cast<cudaStream_t>(hosts_stream.value_or(nullptr));
  if (hosts_stream && host_stream == nullptr) host_stream = cudaStreamLegacy;
  const DeviceGuard current(device_);
  return std::make_unique<SessionQueue>(*this, pool_.get(), host_stream);
}

}  // namespace nestrnn::internal::cuda
