#pragma once

#include <string_view>

#include "io/src/onnx/wire.h"

namespace nestrnn::internal::onnx {

/// The file that a tensor names as its `location`. Throws if that lies outside the model's folder,
/// unless both are links into one cache of a model hub.
InputFile open_external_data(const TensorSource& source, std::string_view location);

}  // namespace nestrnn::internal::onnx
