#include <cstring>

#include "core/internal/lanes.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/copy_runs.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

constexpr int64_t kVectorBytes = 4 * kLanes;
constexpr int64_t kLongRunBytes = 1024;  // memcpy is faster from this size on

// g++ would copy 32 or 64 bytes in pieces of 16.
template <int64_t kBytes>
HWY_INLINE void copy_bytes(const std::byte* from, std::byte* to) {
  if constexpr (kBytes <= 16 || kVectorBytes <= 16) {
    std::memcpy(to, from, kBytes);
  } else {
    const hn::CappedTag<uint8_t, kBytes> d;
    for (size_t i = 0; i < kBytes; i += hn::Lanes(d)) {
      hn::StoreU(hn::LoadU(d, reinterpret_cast<const uint8_t*>(from) + i), d,
                 reinterpret_cast<uint8_t*>(to) + i);
    }
  }
}

// `bytes` is at least kBytes, so the last piece can overlap the one before.
template <int64_t kBytes>
HWY_INLINE void copy_pieces(const std::byte* from, std::byte* to, int64_t bytes) {
  for (int64_t i = 0; i + kBytes < bytes; i += kBytes) copy_bytes<kBytes>(from + i, to + i);
  copy_bytes<kBytes>(from + bytes - kBytes, to + bytes - kBytes);
}

template <int64_t kBytes>
void copy_elements(std::span<const CopyRun> runs, const std::byte* from, std::byte* to) {
  for (const CopyRun run : runs) {
    const std::byte* source = from + run.from * kBytes;
    std::byte* target = to + run.to * kBytes;
    const int64_t bytes = run.count * kBytes;
    if (run.stride != 1 || bytes < 16) {
      const int64_t step = run.stride * kBytes;
      for (int64_t i = 0; i < run.count; ++i)
        copy_bytes<kBytes>(source + i * step, target + i * kBytes);
    } else if (bytes >= kLongRunBytes) {
      std::memcpy(target, source, bytes);
    } else if (bytes >= kVectorBytes) {
      copy_pieces<kVectorBytes>(source, target, bytes);
    } else {
      copy_pieces<16>(source, target, bytes);
    }
  }
}

void copy_all(std::span<const CopyRun> runs, int64_t bytes, const std::byte* from, std::byte* to) {
  switch (bytes) {
    case 1: return copy_elements<1>(runs, from, to);
    case 2: return copy_elements<2>(runs, from, to);
    case 4: return copy_elements<4>(runs, from, to);
    case 8: return copy_elements<8>(runs, from, to);
    case 16: return copy_elements<16>(runs, from, to);
    case 32: return copy_elements<32>(runs, from, to);
    case 64: return copy_elements<64>(runs, from, to);
    default: break;
  }
  for (const CopyRun run : runs) {
    const int64_t adjacent = run.stride == 1 ? run.count : 1;
    for (int64_t i = 0; i < run.count; i += adjacent) {
      std::memcpy(to + (run.to + i) * bytes, from + (run.from + i * run.stride) * bytes,
                  adjacent * bytes);
    }
  }
}

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(copy_all);

void copy_runs(std::span<const CopyRun> runs, int64_t bytes, const std::byte* from, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(copy_all)(runs, bytes, from, to);
}

}  // namespace nestrnn::internal
#endif
