#include "io/src/onnx/canonical.h"

namespace nestrnn::internal::onnx {

void expand_contrib_operators(ModelProto& /*model*/) {}

}  // namespace nestrnn::internal::onnx
