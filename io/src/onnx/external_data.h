#pragma once

#include <string_view>

#include "io/src/onnx/wire.h"

namespace nestrnn::internal::onnx {

/// Opens the file that a tensor names as its `location`. Throws if the file lies outside the
/// model's folder, unless it and the model are both links into the same model hub cache.
InputFile open_external_data(const TensorSource& source, std::string_view location);

}  // namespace nestrnn::internal::onnx
