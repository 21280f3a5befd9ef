// A trap in a kernel would end the host's whole CUDA context. So a kernel that meets a bad index or
// length writes zeros, and leaves a word that the host finds at its next synchronisation.
#pragma once

#include <cstdint>

#include "core/internal/functions.h"

namespace nestrnn::internal::cuda {

enum class Fault : uint8_t { none, index, length, update };

/// Packs a fault into one word, so that the reports of many threads can't mix. The value is clamped
/// to 62 bits.
NESTRNN_ANY_DEVICE inline int64_t status_word(Fault fault, int64_t value) {
  constexpr int64_t kMaxValue = (int64_t{1} << 61) - 1;
  const int64_t clamped =
      combine(BinaryOp::maximum, combine(BinaryOp::minimum, value, kMaxValue), -kMaxValue);
  return clamped * 4 + static_cast<int64_t>(fault);
}

inline Fault fault_of(int64_t word) { return static_cast<Fault>(word & 3); }
inline int64_t value_of(int64_t word) { return word >> 2; }

}  // namespace nestrnn::internal::cuda
