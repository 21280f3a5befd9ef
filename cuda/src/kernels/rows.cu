#include "cuda/src/kernels/rows.h"
#include "cuda/src/kernels/status_word.h"
#include "cuda/src/kernels/threads.cuh"

namespace nestrnn::internal::cuda {
namespace {

__device__ int64_t index_at(const RowArgs& args, int64_t i) {
  return args.indices_are_int64 ? static_cast<const int64_t*>(args.indices)[i]
                                : static_cast<const int32_t*>(args.indices)[i];
}

// The row of `in` that a row of the result comes from, or -1 after reporting a fault.
template <RowMove kMove>
__device__ int64_t source_row(const RowArgs& args, const RowLeaf& leaf, int64_t row) {
  const int64_t outer = row / leaf.columns;
  const int64_t column = row - outer * leaf.columns;
  if constexpr (kMove == RowMove::swap) {
    return column * leaf.source_rows + outer;
  } else if constexpr (kMove == RowMove::gather) {
    const int64_t index = index_at(args, column);
    if (index >= 0 && index < leaf.source_rows) return outer * leaf.source_rows + index;
    *args.status = status_word(Fault::index, index);
    return -1;
  } else {
    const int64_t length = index_at(args, column);
    if (length >= 0 && length <= leaf.source_rows) {
      return (outer < length ? length - 1 - outer : outer) * leaf.columns + column;
    }
    *args.status = status_word(Fault::length, length);
    return -1;
  }
}

// Where unit i of the result comes from; null for zeros.
template <RowMove kMove, class Unit>
__device__ const Unit* source_of(const RowArgs& args, const RowLeaf& leaf, int64_t i) {
  const int64_t row = i / leaf.row_units;
  if constexpr (kMove == RowMove::select) {
    const void* chosen = static_cast<const bool*>(args.indices)[row] ? leaf.in : leaf.other;
    return chosen != nullptr ? static_cast<const Unit*>(chosen) + i : nullptr;
  } else if constexpr (kMove == RowMove::scatter) {
    return static_cast<const Unit*>(leaf.in) + i;
  } else {
    const int64_t source = source_row<kMove>(args, leaf, row);
    return source >= 0 ? static_cast<const Unit*>(leaf.in) + i + (source - row) * leaf.row_units
                       : nullptr;
  }
}

template <RowMove kMove>
__device__ int64_t destination_of(const RowArgs& args, const RowLeaf& leaf, int64_t i) {
  const int64_t row = i / leaf.row_units;
  return kMove == RowMove::scatter ? i + (index_at(args, row) - row) * leaf.row_units : i;
}

// All of a thread's loads are in flight before its first store.
template <RowMove kMove, class Unit>
__device__ void copy_rows(const RowArgs& args, const RowLeaf& leaf, int64_t block) {
  const int64_t first = block * kThreads * kUnitsPerThread + threadIdx.x;
  Unit units[kUnitsPerThread];
#pragma unroll
  for (int k = 0; k < kUnitsPerThread; ++k) {
    const int64_t i = first + k * kThreads;
    const Unit* source = i < leaf.units ? source_of<kMove, Unit>(args, leaf, i) : nullptr;
    units[k] = source != nullptr ? *source : Unit{};
  }
#pragma unroll
  for (int k = 0; k < kUnitsPerThread; ++k) {
    const int64_t i = first + k * kThreads;
    if (i < leaf.units)
      static_cast<Unit*>(leaf.out)[destination_of<kMove>(args, leaf, i)] = units[k];
  }
}

// A square of narrow rows is read along one axis and written along the other, both coalesced.
template <class Unit>
__device__ void transpose_tile(const RowLeaf& leaf, int64_t block) {
  const int64_t tiles_across = (leaf.source_rows + kTileRows - 1) / kTileRows;
  const int64_t first_a = block / tiles_across * kTileRows;
  const int64_t first_b = block % tiles_across * kTileRows;
  const auto units = static_cast<int>(leaf.row_units);
  const int line = kTileRows * units;
  const int pitch = line + units;  // which spreads a column over the banks
  Unit* tile = shared<Unit>();

#pragma unroll 4
  for (int i = static_cast<int>(threadIdx.x); i < kTileRows * line; i += kThreads) {
    const int a = i / line;
    const int along = i - a * line;
    if (first_a + a >= leaf.columns || first_b * units + along >= leaf.source_rows * units)
      continue;
    const int64_t start = ((first_a + a) * leaf.source_rows + first_b) * units;
    tile[a * pitch + along] = static_cast<const Unit*>(leaf.in)[start + along];
  }
  __syncthreads();  // the tile is whole
#pragma unroll 4
  for (int i = static_cast<int>(threadIdx.x); i < kTileRows * line; i += kThreads) {
    const int b = i / line;
    const int along = i - b * line;
    const int a = along / units;
    if (first_a + a >= leaf.columns || first_b + b >= leaf.source_rows) continue;
    const int64_t start = ((first_b + b) * leaf.columns + first_a) * units;
    static_cast<Unit*>(leaf.out)[start + along] = tile[a * pitch + (b - a) * units + along];
  }
}

template <RowMove kMove, class Unit>
__device__ void move_units(const RowArgs& args, const RowLeaf& leaf) {
  const int64_t block = blockIdx.x - leaf.first_block;
  if constexpr (kMove == RowMove::swap) {
    if (leaf.tiled) return transpose_tile<Unit>(leaf, block);
  }
  copy_rows<kMove, Unit>(args, leaf, block);
}

template <RowMove kMove>
__global__ void __launch_bounds__(kThreads) move_rows(const __grid_constant__ RowArgs args) {
  int index = 0;
  while (index + 1 < args.leaf_count && args.leaves[index + 1].first_block <= blockIdx.x) ++index;
  const RowLeaf& leaf = args.leaves[index];
  switch (leaf.unit_bytes) {
    case 16: return move_units<kMove, uint4>(args, leaf);
    case 8: return move_units<kMove, uint64_t>(args, leaf);
    case 4: return move_units<kMove, uint32_t>(args, leaf);
    case 2: return move_units<kMove, uint16_t>(args, leaf);
    default: return move_units<kMove, uint8_t>(args, leaf);
  }
}

}  // namespace

Kernel<RowArgs> row_kernel(RowMove move) {
  switch (move) {
    case RowMove::select: return move_rows<RowMove::select>;
    case RowMove::gather: return move_rows<RowMove::gather>;
    case RowMove::scatter: return move_rows<RowMove::scatter>;
    case RowMove::swap: return move_rows<RowMove::swap>;
    case RowMove::reverse: break;
  }
  return move_rows<RowMove::reverse>;
}

}  // namespace nestrnn::internal::cuda
