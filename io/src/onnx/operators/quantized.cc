#include <array>

#include "io/src/onnx/node.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {}  // namespace

std::span<const Operator> quantized_operators() { return {}; }

}  // namespace nestrnn::internal::onnx
