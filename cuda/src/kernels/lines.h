// Kernels in which each thread walks along one axis in order, while neighbouring threads take
// neighbouring lines.
#pragma once

#include "core/internal/functions.h"
#include "cuda/src/kernels/kernel.h"
#include "nestrnn/core/dtype.h"

namespace nestrnn::internal::cuda {

/// x [outer, size, inner] to the same shape. `lines` is outer * inner.
struct CumSumArgs {
  const void* x;
  int64_t lines, size, inner;
  void* out;
};

/// Writes updates [count, width] over rows of out [blocks, width], or combines them. Column c takes
/// the indices [count, lanes] of lane c % lanes.
struct ScatterArgs {
  const int64_t* indices;
  const void* updates;
  int64_t count, blocks, width, lanes;
  bool combines;
  BinaryOp op;
  void* out;
  int64_t* status;
};

/// x [outer, size, inner, parts, lanes] to out [outer, bins, inner, out_parts, lanes]. It is a
/// direct DFT, not an FFT: each bin is a sum over a whole line.
struct DftArgs {
  const void* x;
  int64_t outer, size, inner, parts, lanes;
  int64_t length, bins, out_parts;
  bool is_inverse;
  void* out;
};

Kernel<CumSumArgs> cumsum_kernel(DType dtype);
Kernel<ScatterArgs> scatter_kernel(DType dtype);
Kernel<DftArgs> dft_kernel(DType dtype);

}  // namespace nestrnn::internal::cuda
