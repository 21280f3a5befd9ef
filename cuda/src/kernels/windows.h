// Convolution and pooling. Threads go through the results with the batch innermost, which is how a
// tile of streams lies in memory.
#pragma once

#include "core/internal/functions.h"
#include "cuda/src/kernels/kernel.h"
#include "nestrnn/core/dtype.h"

namespace nestrnn::internal::cuda {

/// [N, C, H, W], with strides in elements.
struct Images {
  void* data;
  int64_t sizes[4];
  int64_t strides[4];
};

/// As WindowAxis.
struct Window {
  int64_t taps, stride, dilation, before;
};

struct WindowArgs {
  Images x;
  Images out;
  Window down, across;
};

struct ConvolutionArgs {
  WindowArgs windows;
  const float* weights;  // [outputs, C / groups, taps down, taps across]
  const float* bias;     // may be null
  int64_t groups;
  bool is_transposed;
};

/// A thread for each result.
Kernel<ConvolutionArgs> convolution_kernel();
Kernel<WindowArgs> max_pool_kernel(DType dtype);

/// Unfolds x so that a convolution becomes a GEMM: `out` has a channel for each tap of each of x's
/// channels.
Kernel<WindowArgs> im2col_kernel();

}  // namespace nestrnn::internal::cuda
