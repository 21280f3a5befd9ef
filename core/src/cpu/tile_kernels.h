// The register tiles behind Contraction and the cells that run by columns. A tile is some outputs
// at some positions, and one of the two goes along the vectors. All offsets count floats.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/src/cpu/gemm.h"

namespace nestrnn::internal {

/// Where a position's first term and first result lie. If positions go along the vectors, it is the
/// first of a vector of them.
struct Position {
  int64_t x;
  int64_t out;
};

/// One of the nested loops over the terms of a sum. The steps are added after each iteration, on
/// top of those that the inner loops have added.
struct DepthLoop {
  int64_t count = 1;
  int64_t x_step = 0;
  int64_t weight_step = 0;
};

/// The strides from one group to the next.
struct GroupStrides {
  int64_t x = 0;
  int64_t out = 0;
  int64_t weights = 0;
  int64_t columns = 0;  // for groups that share their panels
  int64_t bias = 0;
};

/// The first `count` floats of a vector are results. They go out in pieces, `stride` apart.
struct VectorStore {
  int64_t count = 0;
  int64_t piece = 1;  // 1, 2, 4 or 8
  int64_t stride = 1;
  bool has_adjacent_positions = false;  // for most tiles, so four vectors can be transposed

  bool is_contiguous() const { return piece == stride; }
};

/// What the tiles of a product have in common.
struct TileProduct {
  const float* weights = nullptr;  // in panels, as for the gemm
  int64_t panel_stride = 0;
  const float* bias = nullptr;       // null to add to `out`, which must take whole vectors
  std::array<DepthLoop, 3> depth{};  // outermost first; only the outermost may be empty
  const Position* positions = nullptr;
  int64_t outputs = 0;  // in a group
  int64_t output_stride = 0;
  int64_t x_output_stride = 0;  // in a depthwise product
  GroupStrides group{};
  VectorStore store{};
};

struct Interval {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

/// Whole tiles, none of which has outputs in two panels unless they go along the vectors.
struct TileRange {
  Interval groups;
  Interval outputs;
  Interval positions;
};

struct TileKernel {
  int64_t outputs;
  int64_t positions;
  void (*run)(const TileProduct& product, const TileRange& range, const float* x, float* out);
};

/// Kernels that differ only in the shape of the tile: the fastest first, and the smallest possible
/// last.
struct TileFamily {
  int64_t width;  // the floats in a vector
  bool is_along_outputs;
  bool is_depthwise;
  std::span<const TileKernel> kernels;
};

struct TileFamilies {
  TileFamily along_positions;
  TileFamily along_few_positions;  // with vectors of at most 8 floats
  TileFamily along_outputs;
};

struct TileKernels {
  TileFamilies dense;
  /// Each output has inputs of its own. Along the outputs, these must be adjacent.
  TileFamilies depthwise;
  void (*copy_rows)(int64_t rows, int64_t count, Rows<const float> from, Rows<float> to);
};

/// The kernels for the instruction set in use.
const TileKernels& tile_kernels();

}  // namespace nestrnn::internal
