#pragma once

#include <cstddef>
#include <cstdint>

#include "nestrnn/core/dtype.h"

namespace nestrnn::internal {

/// Whether any of these elements in host memory is NaN. False for a dtype that is not
/// floating-point.
bool has_nan(const std::byte* data, int64_t count, DType dtype);

}  // namespace nestrnn::internal
