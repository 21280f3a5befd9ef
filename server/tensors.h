// Tensors as the KServe v2 protocol has them: a JSON object, with the data inside it or after it.
#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "nestrnn/core/spec.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::server {

/// The name, datatype and shape.
nlohmann::json describe(const std::string& name, DType dtype, const Shape& shape);

/// Binary data is consumed from the front of `binary`.
Tensor read_tensor(const nlohmann::json& input, std::string_view& binary);

/// If `binary` is not null, the data is appended to it, and left out of the JSON.
nlohmann::json write_tensor(const std::string& name, const Tensor& tensor, std::string* binary);

}  // namespace nestrnn::server
