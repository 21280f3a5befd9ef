// The one float32 product behind matmul, Linear and the fused cells. Each result is
// start + a[0] b[0] + a[1] b[1] + ..., added in that order whatever the tile, so a row's bits
// never depend on the rows beside it.
#pragma once

#include <cstdint>

namespace nestrnn::internal {

/// The right-hand matrix, as vertical strips that are `GemmKernel::panel_width` columns wide.
struct Panels {
  const float* data;
  int64_t depth;  // K
  int64_t count;
  int64_t panel_stride;
  int64_t depth_stride;
};

/// Rows that lie evenly in memory. With a stride of 0, one row stands for all.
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
};

/// The kernel for the instruction set in use.
GemmKernel gemm_kernel();

/// So many rows of `a` stay in cache while every panel passes over them.
inline constexpr int64_t kRowBlock = 96;

}  // namespace nestrnn::internal
