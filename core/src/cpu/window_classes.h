// Groups the results along one axis of a convolution by the taps that reach them, so that padding
// costs nothing, and neither do the gaps of a transposed convolution.
#pragma once

#include <cstdint>
#include <vector>

#include "core/internal/windows.h"

namespace nestrnn::internal {

struct Progression {
  int64_t first = 0;
  int64_t step = 0;
};

/// `count` results with the same taps. With its mth tap, the nth reads the input at
/// input.first + n * input.step + m * input_step_by_tap.
struct WindowClass {
  int64_t count = 0;
  Progression output{};
  Progression input{};
  int64_t taps = 0;  // may be 0
  Progression tap{};
  int64_t input_step_by_tap = 0;
  /// The number of consecutive results, starting at each of the `count`, that read the same inputs
  /// with successive taps.
  int64_t phases = 1;
};

/// `size` is that of the input.
std::vector<WindowClass> window_classes(const WindowAxis& axis, int64_t size);

/// Classes have one phase unless `merges_phases`.
std::vector<WindowClass> transposed_window_classes(const WindowAxis& axis, int64_t size,
                                                   bool merges_phases);

}  // namespace nestrnn::internal
