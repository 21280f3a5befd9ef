// Products of bytes, computed in float32 with no rounding.
#pragma once

#include <cstdint>
#include <string_view>

namespace nestrnn::internal::onnx {

/// The largest size of a byte less its zero point.
inline constexpr int64_t kLargestLevel = 255;

/// Integers are exact up to 2^24. So in any order, every partial sum is exact if the sizes of one
/// output's weights add up to no more than this.
inline constexpr int64_t kLargestExactWeights = (1 << 24) / kLargestLevel;

/// The attribute of a Conv that must only multiply and add, in float32.
inline constexpr std::string_view kExactSums = "nestrnn.exact_sums";

}  // namespace nestrnn::internal::onnx
