// The CPU's elementwise kernels for any dtype, on raw memory. A plan builds each Walk once, and so
// needs no tensors when it runs. The back end's methods call the same kernels, so results are
// bit-identical.
#pragma once

#include <cstddef>

#include "core/internal/functions.h"
#include "core/internal/walk.h"

namespace nestrnn::internal {

/// The walk is over `from` and `to`.
void strided_copy(const Walk<2>& walk, DType from_type, const std::byte* from, DType to_type,
                  std::byte* to);

/// The walk is over the inputs, and `out` is contiguous. `dtype` is that of `a` and `b`.
void strided_binary(const Walk<2>& walk, BinaryOp op, DType dtype, const std::byte* a,
                    const std::byte* b, std::byte* out);
void strided_select(const Walk<3>& walk, const bool* condition, DType dtype, const std::byte* a,
                    const std::byte* b, std::byte* out);

}  // namespace nestrnn::internal
