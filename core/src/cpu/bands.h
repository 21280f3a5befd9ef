// A banded matrix, such as a mel filter bank, gives each output a short stretch of its inputs. The
// zeros before and after that stretch are skipped, so a NaN among those inputs doesn't spread.
#pragma once

#include <span>
#include <vector>

#include "core/src/cpu/packed_matrix.h"
#include "core/src/cpu/tile_kernels.h"

namespace nestrnn::internal {

/// Some outputs of one panel, whose weights are zero outside `inputs`.
struct Band {
  Interval outputs;
  Interval inputs;
};

/// For float32 weights. Empty unless the bands would skip at least half of the terms.
std::vector<Band> find_bands(const PackedMatrix& matrix);

/// As `multiply_exact`, but with only the terms inside the bands.
void multiply_bands(const PackedMatrix& matrix, std::span<const Band> bands, int64_t rows,
                    Rows<const float> a, Rows<float> out);

}  // namespace nestrnn::internal
