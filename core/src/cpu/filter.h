#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/internal/windows.h"
#include "core/src/cpu/bands.h"
#include "core/src/cpu/packed_matrix.h"
#include "core/src/cpu/tile_kernels.h"

namespace nestrnn::internal {

/// Each group is a matrix [depth, outputs] in the gemm's panels, whose depth goes by channel, then
/// by tap down, then by tap across. A whole vector may be read at any weight or bias.
struct Filter {
  explicit Filter(const ConvolutionLayer& layer);

  /// A filter with a single tap, which shares the memory of a float32 matrix.
  explicit Filter(const PackedMatrix& matrix);

  int64_t all_channels() const { return (is_depthwise ? outputs : groups) * channels; }
  int64_t depth() const { return channels * taps[0] * taps[1]; }
  int64_t bytes() const { return groups * outputs * depth() * int64_t{sizeof(float)}; }

  /// Whether the taps across are adjacent, and each has a copy of the bias, so that they can stand
  /// in for outputs.
  bool has_adjacent_taps() const { return is_transposed && outputs == 1; }

  const TileKernels* kernels = &tile_kernels();
  int64_t panel_width = gemm_kernel().panel_width;
  int64_t groups = 1;
  int64_t channels = 0;  // in each group
  int64_t outputs = 0;   // in each group
  std::array<int64_t, 2> taps{1, 1};
  bool is_transposed = false;
  /// Groups with one output each are held as one group, whose outputs have channels of their own.
  bool is_depthwise = false;

  Tensor storage;
  const float* weights = nullptr;
  int64_t depth_stride = 0;
  int64_t panel_stride = 0;
  int64_t group_stride = 0;
  const float* bias = nullptr;
  int64_t bias_stride = 0;  // between groups
  std::vector<Band> bands;  // of a banded matrix, and otherwise none
};

}  // namespace nestrnn::internal
