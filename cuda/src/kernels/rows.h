// One launch moves the rows of many leaves. Their table travels as the kernel's parameter.
#pragma once

#include "cuda/src/kernels/kernel.h"

namespace nestrnn::internal::cuda {

enum class RowMove : uint8_t {
  select,   // out [rows]: row r of `in` where indices[r], else of `other`, or zeros
  gather,   // out [outer, columns]: from in [outer, source_rows], by indices [columns]
  scatter,  // in [columns]: to the rows indices [columns] of out
  swap,     // out [source_rows, columns]: from in [columns, source_rows]
  reverse,  // out [source_rows, columns]: steps by rows, with the lengths in indices [columns]
};

/// Rows are measured in units: the widest access, up to 16 bytes, that their size and alignment
/// allow.
struct RowLeaf {
  const void* in;
  const void* other;
  void* out;
  int64_t first_block;
  int64_t units;  // the total to move
  int64_t row_units;
  int64_t columns;
  int64_t source_rows;
  int32_t unit_bytes;
  bool tiled;  // a swap of narrow rows, through shared memory
};

inline constexpr int kLeavesPerLaunch = 48;
inline constexpr int kUnitsPerThread = 4;
inline constexpr int kTileRows = 32;

struct RowArgs {
  const void* indices;
  bool indices_are_int64;  // int64 and not int32
  int32_t leaf_count;
  int64_t* status;
  RowLeaf leaves[kLeavesPerLaunch];
};

static_assert(sizeof(RowArgs) <= 4096, "the limit on a kernel's parameters");

Kernel<RowArgs> row_kernel(RowMove move);

}  // namespace nestrnn::internal::cuda
