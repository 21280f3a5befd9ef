// A block is (lanes, kThreads / lanes). A group of `lanes` threads, a power of two, computes each
// result or row.
#pragma once

#include "core/internal/functions.h"
#include "cuda/src/kernels/kernel.h"
#include "nestrnn/core/dtype.h"

namespace nestrnn::internal::cuda {

inline constexpr int64_t kReductionSharedBytes = kThreads * 16;

/// x [outer, size, inner] to out [outer, inner], which has `results` elements.
struct ReduceArgs {
  ReduceOp op;
  const void* x;
  int64_t results, size, inner;
  void* out;
};

/// x [rows, width] to indices [rows, k].
struct TopKArgs {
  const void* x;
  int64_t rows, width, k;
  int64_t* indices;
};

/// Adds values [outer, count, inner] into out [outer, size, inner]. Each thread handles all the
/// indices for one of the `outer * inner` columns, so the sums need no atomics and are
/// deterministic.
struct ScatterAddArgs {
  const void* values;
  const int64_t* indices;
  int64_t columns, count, size, inner;
  void* out;
};

enum class Normalization : uint8_t { softmax, log_softmax, layer_norm };

/// x [rows, width] to the same shape.
struct NormalizeArgs {
  Normalization kind;
  const void* scale = nullptr;
  const void* offset = nullptr;
  double epsilon = 0;
  const void* x = nullptr;
  int64_t rows = 0;
  int64_t width = 0;
  void* out = nullptr;
};

Kernel<ReduceArgs> reduce_kernel(DType dtype);
Kernel<TopKArgs> top_k_kernel(DType dtype);
Kernel<ScatterAddArgs> scatter_add_kernel(DType dtype);
Kernel<NormalizeArgs> normalize_kernel(DType dtype);

}  // namespace nestrnn::internal::cuda
