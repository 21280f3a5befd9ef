// The one float32 product behind matmul, Linear and the fused cells. Each result is
// start + a[0] b[0] + a[1] b[1] + ..., added in that order whatever the tile, so a row's bits
// never depend on the rows beside it.
#pragma once

#include <cstdint>

#include "nestrnn/core/precision.h"

namespace nestrnn::internal {

/// The right-hand matrix, as vertical strips that are `GemmKernel::panel_width` columns wide.
/// Strides count weights. For int8, see `int8_byte_offset`.
struct Panels {
  const void* data;
  int64_t depth;  // K
  int64_t count;
  int64_t panel_stride;
  int64_t depth_stride;
  const float* scales = nullptr;  // in int8, for each column
};

/// Rows at a constant stride. With a stride of 0, one row stands for all.
template <class T>
struct Rows {
  T* data = nullptr;
  int64_t stride = 0;

  T* operator[](int64_t row) const { return data + row * stride; }
  Rows from(int64_t row, int64_t column = 0) const {
    return data == nullptr ? *this : Rows{data + row * stride + column, stride};
  }
  Rows<const T> read_only() const { return {data, stride}; }
};

/// out = start + a b, over whole panels.
struct Product {
  int64_t rows;
  Rows<const float> a;
  Panels b;
  Rows<const float> start;  // null for zeros; may be `out`
  Rows<float> out;
  bool backwards = false;  // visits the panels from last to first, which changes no value
};

struct GemmKernel {
  int64_t lanes;
  int64_t panel_width;
  void (*multiply)(const Product& product);
  Precision precision = Precision::float32;
};

/// The kernel for the instruction set in use.
GemmKernel gemm_kernel(Precision precision = Precision::float32);
GemmKernel float16_kernel();
GemmKernel int8_kernel();

constexpr int64_t bytes_per_weight(Precision precision) {
  if (precision == Precision::int8) return 1;
  return precision == Precision::float16 ? 2 : 4;
}

/// The byte offset of an int8 weight in its panel. The outputs of the panel's two vectors share
/// 16-bit words, the first with 128 added, and two depths make up 32 bits.
constexpr int64_t int8_byte_offset(int64_t depth, int64_t output, int64_t lanes) {
  return depth / 2 * 4 * lanes + output % lanes * 4 + depth % 2 * 2 + output / lanes;
}

/// The depth limit in int8, since the quantised rows of `a` are on the stack.
inline constexpr int64_t kMaxInt8Depth = 16384;

/// This many rows of `a` stay in cache while every panel passes over them.
inline constexpr int64_t kRowBlock = 96;

}  // namespace nestrnn::internal
