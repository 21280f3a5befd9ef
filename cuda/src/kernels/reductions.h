// A block is (lanes, kThreads / lanes): each result, or row, belongs to a power of two of lanes.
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

/// Adds values [outer, count, inner] into out [outer, size, inner]. A thread takes one of the
/// `outer * inner` columns through all the indices, so that the sums need no atomics and have one
/// order.
struct ScatterArgs {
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
Kernel<ScatterArgs> scatter_kernel(DType dtype);
Kernel<NormalizeArgs> normalize_kernel(DType dtype);

}  // namespace nestrnn::internal::cuda
