#include "core/internal/backend.h"
#include "core/internal/row_ops.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/math.h"

namespace nestrnn {

using namespace internal;

namespace {

Tensor softmax_along(std::string_view name, const Tensor& x, int axis, bool logarithm) {
  check_input(name, x, Takes::floats);
  const int last = x.rank() - 1;
  axis = check_axis(name, x, axis);
  if (axis != last) {
    return swap_axes(softmax_along(name, swap_axes(x, axis, last), last, logarithm), axis, last);
  }
  Tensor out = Tensor::empty(x.shape(), x.dtype(), x.device());
  if (out.size() > 0) backend_of(out).softmax(x.contiguous(), logarithm, out);
  return out;
}

Tensor per_feature(std::string_view role, const Tensor& values, const Tensor& x) {
  if (!values.defined()) return values;
  check_same_kind("layer_norm", x, values);
  require(values.rank() == 1 && values.size() == x.shape(-1),
          "layer_norm: {}: expected shape [{}], got {}", role, x.shape(-1), values);
  return values.contiguous();
}

}  // namespace

Tensor softmax(const Tensor& x, int axis) { return softmax_along("softmax", x, axis, false); }

Tensor log_softmax(const Tensor& x, int axis) {
  return softmax_along("log_softmax", x, axis, true);
}

Tensor layer_norm(const Tensor& x, const LayerNormOptions& options) {
  check_input("layer_norm", x, Takes::floats);
  check_axis("layer_norm", x, -1);
  require(options.epsilon >= 0, "layer_norm: expected an epsilon of 0 or more, got {}",
          options.epsilon);
  const LayerNormOptions checked{per_feature("scale", options.scale, x),
                                 per_feature("offset", options.offset, x), options.epsilon};
  Tensor out = Tensor::empty(x.shape(), x.dtype(), x.device());
  if (out.size() > 0) backend_of(out).layer_norm(x.contiguous(), checked, out);
  return out;
}

}  // namespace nestrnn
