// Sums of products of 8-bit integers, computed in float32 with no rounding.
#pragma once

#include <cstdint>
#include <string_view>

namespace nestrnn::internal::onnx {

/// The largest magnitude of an 8-bit value minus its zero point.
inline constexpr int64_t kMaxQuantizedMagnitude = 255;

/// float32 holds integers exactly up to 2^24. So every partial sum is exact, in any order, if the
/// L1 norm of one output's weights is at most this.
inline constexpr int64_t kMaxExactL1Norm = (1 << 24) / kMaxQuantizedMagnitude;

/// Marks a Conv that must only multiply and add, in float32: no Winograd, and no rounded weights.
inline constexpr std::string_view kExactSums = "nestrnn.exact_sums";

}  // namespace nestrnn::internal::onnx
