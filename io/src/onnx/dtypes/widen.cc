#include "io/src/onnx/canonical.h"

namespace nestrnn::internal::onnx {

void widen_dtypes(ModelProto& /*model*/, const std::vector<std::pair<Tensor, int64_t>>& /*widened*/,
                  const Limits& /*limits*/) {}

}  // namespace nestrnn::internal::onnx
