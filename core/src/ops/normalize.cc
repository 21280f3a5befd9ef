#include "core/internal/backend.h"
#include "core/internal/row_ops.h"
#include "core/internal/trace.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/ops.h"

namespace nestrnn {

using namespace internal;

namespace {

const ReduceOptions& last_axis() {
  static const ReduceOptions options{.axes = {-1}, .keep_dims = true};
  return options;
}

Tensor softmax_gradient(bool logarithm, const Tensor& y, const Tensor& g) {
  return logarithm ? g - chain_rule(reduce_sum(g, last_axis()), exp(y))
                   : chain_rule(g - reduce_sum(chain_rule(g, y), last_axis()), y);
}

// Softmax as a composition of ops, bit-identical to the kernel.
Tensor expanded_softmax(const Tensor& x, bool logarithm) {
  const Tensor shifted = x - reduce_max(x, last_axis());
  const Tensor powers = exp(shifted);
  const Tensor total = reduce_sum(powers, last_axis());
  return logarithm ? shifted - log(total) : powers / total;
}

// Layer norm as a composition of ops, so it needs no rules of its own. Bit-identical to the kernel.
Tensor traced_layer_norm(const Tensor& x, const LayerNormOptions& options) {
  const Tensor centred = x - reduce_mean(x, last_axis());
  Tensor y = centred * (1 / sqrt(reduce_mean(centred * centred, last_axis()) + options.epsilon));
  if (options.scale.defined()) y = y * options.scale;
  return options.offset.defined() ? y + options.offset : y;
}

Tensor softmax_along(std::string_view name, const Tensor& x, int axis, bool logarithm) {
  check_input(name, x, AllowedTypes::floats);
  const int last = x.rank() - 1;
  axis = check_axis(name, x, axis);
  if (axis != last) {
    return swap_axes(softmax_along(name, swap_axes(x, axis, last), last, logarithm), axis, last);
  }
  if (is_traced(x)) [[unlikely]] {
    return trace_one(
        broadcasting({
            .name = name,
            .run = [=](Inputs in) { return softmax_along(name, in[0], -1, logarithm); },
            .gradient =
                [=](const Backward& b) {
                  return softmax_gradient(logarithm, b.out[0], b.gradient());
                },
            .keeps = Keeps::outputs,
            .expand = [=](Inputs in) { return expanded_softmax(in[0], logarithm); },
        }),
        {x});
  }
  Tensor out = Tensor::empty(x.shape(), x.dtype(), x.device());
  if (out.size() > 0) backend_of(out).softmax(x.contiguous(), logarithm, out);
  return out;
}

Tensor per_feature(std::string_view op, std::string_view role, const Tensor& values,
                   const Tensor& x) {
  if (!values.defined()) return values;
  check_same_dtype_and_device(op, x, values);
  require(values.rank() == 1 && values.size() == x.shape(-1), "{}: {}: expected shape [{}], got {}",
          op, role, x.shape(-1), values);
  return values.contiguous();
}

}  // namespace

Tensor softmax(const Tensor& x, int axis) { return softmax_along("softmax", x, axis, false); }

Tensor log_softmax(const Tensor& x, int axis) {
  return softmax_along("log_softmax", x, axis, true);
}

Tensor layer_norm(const Tensor& x, const LayerNormOptions& options) {
  check_input("layer_norm", x, AllowedTypes::floats);
  check_axis("layer_norm", x, -1);
  require(options.epsilon >= 0, "layer_norm: expected an epsilon of 0 or more, got {}",
          options.epsilon);
  const LayerNormOptions checked{per_feature("layer_norm", "scale", options.scale, x),
                                 per_feature("layer_norm", "offset", options.offset, x),
                                 options.epsilon};
  if (is_traced(x) || is_traced(checked.scale) || is_traced(checked.offset))
    return traced_layer_norm(x, checked);
  Tensor out = Tensor::empty(x.shape(), x.dtype(), x.device());
  if (out.size() > 0) backend_of(out).layer_norm(x.contiguous(), checked, out);
  return out;
}

Tensor rms_norm(const Tensor& x, const RmsNormOptions& options) {
  check_input("rms_norm", x, AllowedTypes::floats);
  check_axis("rms_norm", x, -1);
  require(options.epsilon >= 0, "rms_norm: expected an epsilon of 0 or more, got {}",
          options.epsilon);
  const Tensor scale = per_feature("rms_norm", "scale", options.scale, x);
  const Tensor y = x * (1 / sqrt(reduce_mean(x * x, last_axis()) + options.epsilon));
  return scale.defined() ? y * scale : y;
}

}  // namespace nestrnn
