// Runs a kernel block by block. Each thread is a fiber, which runs to its next barrier in turn.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include <boost/context/fiber.hpp>
#include <boost/context/stack_context.hpp>
#include <cooperative_groups.h>

#include "emulator.h"
#include "sanitizer.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace nestrnn::internal::cuda {
uint4 shared_memory[emulator::kMostSharedBytes / sizeof(uint4)];
}

namespace emulator {
namespace {

namespace context = boost::context;

constexpr unsigned kMostThreads = 1024;
constexpr size_t kDefaultSharedBytes = 48 << 10;

// AddressSanitizer has to be told of each change of stack.
struct Stack {
  const void* bottom = nullptr;
  size_t size = 0;
};

void switch_to(context::fiber& other, [[maybe_unused]] Stack& its_stack) {
#if NESTRNN_HAS_ASAN
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, its_stack.bottom, its_stack.size);
  other = std::move(other).resume();
  __sanitizer_finish_switch_fiber(fake_stack, &its_stack.bottom, &its_stack.size);
#else
  other = std::move(other).resume();
#endif
}

// It runs one thread after another, and lives to the end of the process.
class Fiber {
 public:
  Fiber() : memory_(kStackBytes), stack_{memory_.data(), memory_.size()} {
    fiber_ = context::fiber(
        std::allocator_arg, Lender{&memory_}, [this](context::fiber&& caller) -> context::fiber {
#if NESTRNN_HAS_ASAN
          __sanitizer_finish_switch_fiber(nullptr, &callers_stack_.bottom, &callers_stack_.size);
#endif
          caller_ = std::move(caller);
          while (true) {
            (*thread_)();
            thread_ = nullptr;
            pause();
          }
        });
  }

  void assign(const Work& thread) { thread_ = &thread; }
  bool finished() const { return thread_ == nullptr; }
  void resume() { switch_to(fiber_, stack_); }
  bool waits_for_grid = false;
  void pause() { switch_to(caller_, callers_stack_); }

 private:
  static constexpr size_t kStackBytes = 64 << 10;

  struct Lender {
    context::stack_context allocate() const {
      context::stack_context stack;
      stack.size = memory->size();
      stack.sp = memory->data() + memory->size();
      return stack;
    }
    static void deallocate(context::stack_context& /*stack*/) {}
    std::vector<char>* memory;
  };

  std::vector<char> memory_;
  Stack stack_;
  Stack callers_stack_;
  context::fiber fiber_;
  context::fiber caller_;
  const Work* thread_ = nullptr;
};

Fiber* running = nullptr;

uint64_t count_of(dim3 size) { return uint64_t{size.x} * size.y * size.z; }

dim3 index_in(dim3 size, uint64_t nth) {
  static const bool reversed = std::getenv("NESTRNN_EMULATOR_REVERSED") != nullptr;
  const uint64_t i = reversed ? count_of(size) - 1 - nth : nth;
  return {static_cast<unsigned>(i % size.x), static_cast<unsigned>(i / size.x % size.y),
          static_cast<unsigned>(i / size.x / size.y)};
}

using Waiting = std::vector<std::pair<Fiber*, dim3>>;

void resume(Fiber& fiber, dim3 index) {
  running = &fiber;
  threadIdx = index;
  fiber.waits_for_grid = false;
  fiber.resume();
}

// Runs each thread to its first barrier, on the fibers from `first` on.
Waiting start_block(const Work& thread, size_t first) {
  static std::deque<Fiber>& fibers = *new std::deque<Fiber>;
  Waiting waiting;
  // A thread that meets no barrier leaves its fiber to the next.
  for (uint64_t i = 0; i < count_of(blockDim); ++i) {
    if (first + waiting.size() == fibers.size()) fibers.emplace_back();
    Fiber& fiber = fibers[first + waiting.size()];
    fiber.assign(thread);
    resume(fiber, index_in(blockDim, i));
    if (!fiber.finished()) waiting.emplace_back(&fiber, threadIdx);
  }
  return waiting;
}

void pass_barrier(Waiting& waiting) {
  if (waiting.size() != count_of(blockDim)) report_fault();  // only some threads have reached it
  for (const auto& [fiber, index] : waiting) resume(*fiber, index);
  std::erase_if(waiting, [](const auto& entry) { return entry.first->finished(); });
}

// To its end, or to a barrier of the whole grid.
void finish_block(Waiting& waiting) {
  while (!waiting.empty() && !waiting.front().first->waits_for_grid) pass_barrier(waiting);
}

bool is_cooperative(const cudaLaunchConfig_t& config) {
  return config.numAttrs == 1 && config.attrs->id == cudaLaunchAttributeCooperative &&
         config.attrs->val.cooperative != 0;
}

// A block that waits for the grid keeps its fibers, and a copy of its shared memory.
struct Parked {
  dim3 index;
  Waiting threads;
  std::vector<char> shared;
};

void run_grid(const cudaLaunchConfig_t& config, bool may_meet, const Work& thread) {
  auto* shared = reinterpret_cast<char*>(nestrnn::internal::cuda::shared_memory);
  ASAN_POISON_MEMORY_REGION(shared, kMostSharedBytes);
  ASAN_UNPOISON_MEMORY_REGION(shared, config.dynamicSmemBytes);
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  std::vector<Parked> parked;
  const auto run_on = [&](Waiting threads) {
    finish_block(threads);
    if (!threads.empty())
      parked.push_back({blockIdx, std::move(threads), {shared, shared + config.dynamicSmemBytes}});
  };
  for (uint64_t i = 0; i < count_of(gridDim); ++i) {
    std::memset(shared, 0xff, config.dynamicSmemBytes);
    blockIdx = index_in(gridDim, i);
    run_on(start_block(thread, parked.size() * count_of(blockDim)));
  }
  while (!parked.empty()) {
    if (!may_meet || parked.size() != count_of(gridDim)) report_fault();
    for (Parked& block : std::exchange(parked, {})) {
      blockIdx = block.index;
      std::ranges::copy(block.shared, shared);
      pass_barrier(block.threads);
      run_on(std::move(block.threads));
    }
  }
}

size_t& allowed_shared_bytes(const void* kernel) {
  static auto& allowed = *new std::map<std::pair<const void*, int>, size_t>;
  return allowed.try_emplace({kernel, current_device()}, kDefaultSharedBytes).first->second;
}

}  // namespace

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, Work thread) {
  const auto held = lock();
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  if (count_of(grid) == 0 || grid.x >= 1U << 31 || grid.y > 65535 || grid.z > 65535 ||
      count_of(block) == 0 || count_of(block) > kMostThreads || block.z > 64) {
    return report(cudaErrorInvalidConfiguration);
  }
  if (config.dynamicSmemBytes > allowed_shared_bytes(kernel)) return report(cudaErrorInvalidValue);
  if (config.stream == nullptr || config.stream->queue->context != current_context()) {
    return report(cudaErrorInvalidResourceHandle);
  }
  const bool may_meet = is_cooperative(config);
  if (may_meet && std::cmp_greater(count_of(grid), free_processors()))
    return report(cudaErrorCooperativeLaunchTooLarge);
  counters().cooperative_launches += may_meet ? 1 : 0;
  counters().launches += config.stream->queue->captured ? 0 : 1;
  return enqueue(config.stream,
                 [=, body = std::move(thread)] { run_grid(config, may_meet, body); });
}

}  // namespace emulator

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute /*attribute*/, int bytes) {
  const auto held = emulator::lock();
  if (bytes < 0 || bytes > emulator::kMostSharedBytes)
    return emulator::report(cudaErrorInvalidValue);
  emulator::allowed_shared_bytes(kernel) = bytes;
  return cudaSuccess;
}

void __syncthreads() { emulator::running->pause(); }  // NOLINT(bugprone-reserved-identifier)

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
void cooperative_groups::grid_group::sync() const {
  emulator::running->waits_for_grid = true;
  emulator::running->pause();
}
