#pragma once

#include "core/internal/functions.h"
#include "core/internal/walk.h"
#include "cuda/src/kernels/kernel.h"

namespace nestrnn::internal::cuda {

/// `count` elements, of N tensors that `walk` goes through. Unless the result is one of these, it
/// is contiguous.
template <size_t N>
struct Operands {
  int64_t count;
  Walk<N> walk;
  const void* data[N];
};

struct CopyArgs {
  Operands<2> tensors;  // from, to
  void* to;
  DType from_dtype;
  DType to_dtype;
};

struct FillArgs {
  int64_t count;
  uint64_t bits;
  void* out;
};

struct UnaryArgs {
  Operands<1> in;
  Unary function;
  void* out;
};

struct BinaryArgs {
  Operands<2> in;
  BinaryOp op;
  void* out;
};

struct SelectArgs {
  Operands<3> in;  // condition, x, y
  void* out;
};

Kernel<CopyArgs> copy_kernel(DType from, DType to);
Kernel<FillArgs> fill_kernel(DType dtype);
Kernel<UnaryArgs> unary_kernel(DType dtype);
Kernel<BinaryArgs> binary_kernel(DType dtype);
Kernel<SelectArgs> select_kernel(DType dtype);

}  // namespace nestrnn::internal::cuda
