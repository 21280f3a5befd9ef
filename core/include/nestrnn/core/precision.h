#pragma once

#include <cstdint>

namespace nestrnn {

/// How the CPU kernels hold a float32 layer's weights. One stream is bound by reading them, so
/// smaller is faster. Inputs, outputs, state and biases stay float32, and gradients are those of
/// the exact layer.
enum class Precision : uint8_t {
  float32,  ///< Exact.
  float16,  ///< Each weight is rounded, and must be within 65,504 of zero.
  int8,     ///< With a scale for each output. Each row of input is rounded to 16 bits.
};

}  // namespace nestrnn
