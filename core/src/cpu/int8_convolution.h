#pragma once

#include <memory>

#include "core/internal/windows.h"

namespace nestrnn::internal {

/// Null unless the layer asks for int8, and is dense and wide enough to gain from it.
std::unique_ptr<const PackedConvolution> pack_int8_convolution(const ConvolutionLayer& layer);

}  // namespace nestrnn::internal
