// Tensors as the KServe v2 protocol has them: a JSON object, with the data inside it or after it.
#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "nestrnn/core/spec.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::server {

[[noreturn]] void refuse(const std::string& message);

/// The name, datatype and shape.
nlohmann::json describe(const std::string& name, DType dtype, const Shape& shape);

/// If its data is binary, that is taken off the front of `binary`.
Tensor read_tensor(const nlohmann::json& input, std::string_view& binary);

/// With `binary`, the data is added to that.
nlohmann::json write_tensor(const std::string& name, const Tensor& tensor, std::string* binary);

}  // namespace nestrnn::server
