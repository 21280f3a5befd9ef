#pragma once

#include <cstdint>

namespace nestrnn {

/// How the kernels hold a float32 layer's weights. Reading the weights limits the speed of a single
/// stream, so a smaller format is faster. Inputs, outputs, state and biases stay float32, and
/// gradients are those of the exact layer.
enum class Precision : uint8_t {
  float32,  ///< Exact.
  float16,  ///< Each weight is rounded, and must be within 65,504 of zero.
  int8,     ///< On the CPU. Each output has a scale, and each row of input is rounded to 16 bits.
  tf32,     ///< On a GPU. Products use its tensor cores, which round both operands to 11 bits.
};

}  // namespace nestrnn
