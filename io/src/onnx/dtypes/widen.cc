#include "io/src/onnx/canonical.h"

namespace nestrnn::internal::onnx {

void widen_dtypes(ModelProto& /*model*/, const Limits& /*limits*/) {}

}  // namespace nestrnn::internal::onnx
