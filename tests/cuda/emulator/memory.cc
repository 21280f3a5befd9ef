// Device memory is one mapping that the host can't touch. Fresh and freed bytes are all ones, which
// is NaN as a float, and AddressSanitizer guards the gaps.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

#include <sys/mman.h>

#include "emulator.h"
#include "sanitizer.h"

namespace emulator {
namespace {

constexpr size_t kCapacity = size_t{2} << 30;
constexpr size_t kAlignment = 256;
constexpr size_t kMostPoisoned = size_t{16} << 20;  // so that cuBLAS's workspace costs no time

struct Allocation {
  size_t bytes;
  bool freed = false;
};

struct Arena {
  char* start = static_cast<char*>(
      mmap(nullptr, kCapacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::map<char*, Allocation, std::less<>> allocations;
  std::map<const void*, size_t, std::less<>> pinned;
  char* next = start;  // where to look first, which keeps freed memory unused for a while
};

Arena& arena() {
  static Arena& instance = *new Arena;
  return instance;
}

size_t footprint(size_t bytes) { return (bytes + 2 * kAlignment - 1) / kAlignment * kAlignment; }

// The first gap from `from` on with room for so many bytes, and for a guard on each side.
char* find_gap(char* from, size_t bytes) {
  const Arena& memory = arena();
  for (auto taken = memory.allocations.lower_bound(from); taken != memory.allocations.end();
       ++taken) {
    if (static_cast<size_t>(taken->first - from) >= footprint(bytes) + kAlignment) break;
    from = taken->first + footprint(taken->second.bytes) - kAlignment;
  }
  return static_cast<size_t>(memory.start + kCapacity - from) >= footprint(bytes) + kAlignment
             ? from + kAlignment
             : nullptr;
}

bool is_pinned(const void* memory) {
  auto found = arena().pinned.upper_bound(memory);
  if (found == arena().pinned.begin()) return false;
  --found;
  return std::less<>()(memory, static_cast<const char*>(found->first) + found->second);
}

void scramble(char* memory, size_t bytes) {
  std::memset(memory, 0xff, bytes <= kMostPoisoned ? bytes : 0);
}

}  // namespace

bool is_device_memory(const void* start, size_t bytes) {
  const auto* first = static_cast<const char*>(start);
  auto found = arena().allocations.upper_bound(first);
  if (found == arena().allocations.begin()) return false;
  --found;
  return !found->second.freed && first + bytes <= found->first + found->second.bytes;
}

void open_device_memory(bool open) {
  mprotect(arena().start, kCapacity, open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

}  // namespace emulator

using namespace emulator;

struct CUmemPoolHandle_st {};  // NOLINT(readability-identifier-naming)

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  if (properties->allocType != cudaMemAllocationTypePinned ||
      properties->location.type != cudaMemLocationTypeDevice) {
    return report(cudaErrorInvalidValue);
  }
  *pool = new CUmemPoolHandle_st;
  return cudaSuccess;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  delete pool;
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) { return cudaSuccess; }

cudaError_t cudaMallocFromPoolAsync(void** memory, size_t bytes, cudaMemPool_t,
                                    cudaStream_t stream) {
  const auto held = lock();
  if (const cudaError_t status = refuse_if_capturing(stream)) return status;
  Arena& all = arena();
  if (all.next > all.start + (size_t{1} << 20) + counters().live_bytes) all.next = all.start;
  char* place = bytes < kCapacity ? find_gap(all.next, bytes) : nullptr;
  if (place == nullptr) return report(cudaErrorMemoryAllocation);
  all.allocations[place] = {bytes};
  all.next = place + footprint(bytes) - kAlignment;
  counters().live_bytes += static_cast<int64_t>(bytes);
  *memory = place;
  return enqueue(stream, [=] {
    ASAN_POISON_MEMORY_REGION(place - kAlignment, footprint(bytes) + kAlignment);
    ASAN_UNPOISON_MEMORY_REGION(place, bytes);
    scramble(place, bytes);
  });
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) {
  const auto held = lock();
  if (const cudaError_t status = refuse_if_capturing(stream)) return status;
  const auto found = arena().allocations.find(static_cast<char*>(memory));
  if (found == arena().allocations.end() || found->second.freed)
    return report(cudaErrorInvalidValue);
  found->second.freed = true;
  counters().live_bytes -= static_cast<int64_t>(found->second.bytes);
  return enqueue(stream, [=] {
    scramble(found->first, found->second.bytes);
    ASAN_POISON_MEMORY_REGION(found->first, found->second.bytes);
    arena().allocations.erase(found);
  });
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  const auto held = lock();
  use_context();
  *memory = std::malloc(bytes);
  arena().pinned.emplace(*memory, bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  const auto held = lock();
  use_context();
  if (arena().pinned.erase(memory) == 0) return report(cudaErrorInvalidValue);
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const auto held = lock();
  if (const cudaError_t status = refuse_if_capturing(stream)) return status;
  const bool upload = kind == cudaMemcpyHostToDevice;
  if (!is_device_memory(upload ? to : from, bytes) || is_device_memory(upload ? from : to, 1)) {
    return report(cudaErrorInvalidValue);
  }
  counters().uploads += upload ? 1 : 0;
  counters().pageable_copies += is_pinned(upload ? from : to) ? 0 : 1;
  counters().uploads_beside_graphs += upload && has_graph_beside(stream) ? 1 : 0;
  counters().downloaded_bytes += upload ? 0 : static_cast<int64_t>(bytes);
  // CUDA may read pageable memory before it returns, but doesn't promise to.
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}
