// A trap in a kernel would end the host's whole CUDA context. So a kernel that meets a bad index or
// length writes zeros, and leaves a word that the host finds at its next synchronisation.
#pragma once

#include <cstdint>

#include "core/internal/functions.h"

namespace nestrnn::internal::cuda {

enum class Fault : uint8_t { none, index, length, update };

/// One store, so that the reports of many threads can't mix. It keeps 62 bits of the value.
NESTRNN_ANY_DEVICE inline int64_t status_word(Fault fault, int64_t value) {
  constexpr int64_t kLargest = (int64_t{1} << 61) - 1;
  const int64_t kept =
      combine(BinaryOp::maximum, combine(BinaryOp::minimum, value, kLargest), -kLargest);
  return kept * 4 + static_cast<int64_t>(fault);
}

inline Fault fault_of(int64_t word) { return static_cast<Fault>(word & 3); }
inline int64_t value_of(int64_t word) { return word >> 2; }

}  // namespace nestrnn::internal::cuda
