#include "core/internal/backend.h"
#include "core/internal/budgets.h"
#include "core/internal/trace.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/ops.h"

namespace nestrnn {

using namespace internal;

namespace {

// An element contributes to its own sum and all later ones, so the gradient is a reversed cumsum.
Tensor cumsum_gradient(const Tensor& gradient, int axis) {
  const int64_t size = gradient.shape(axis);
  const Tensor backwards = size - 1 - arange(size, DType::int64, gradient.device());
  return gather(cumsum(gather(gradient, backwards, axis), axis), backwards, axis);
}

// Stacks `h = step(h, x[t], t)` for each t along an axis of x, which is not empty.
template <class Step>
Tensor scan_along(const Tensor& x, int axis, Tensor h, const Step& step) {
  std::vector<Tensor> all = unstack(x, axis);
  for (size_t t = 0; t < all.size(); ++t) {
    Deadline::check();
    h = all[t] = step(h, all[t], t);
  }
  return stack(all, axis);
}

// One tap of a convolution: [..., T, C] by [outputs, C / groups].
Tensor grouped_product(const Tensor& x, const Tensor& weight, int64_t groups) {
  const int64_t outputs = weight.shape(0);
  if (groups == x.shape(-1) && groups == outputs) return x * squeeze(weight, 1);
  if (groups == 1) return matmul(x, transpose(weight));
  const Shape steps = x.shape().without_axis(-1);
  const Tensor y = einsum("tgc,goc->tgo", {reshape(x, {steps.elements(), groups, weight.shape(1)}),
                                           reshape(weight, {groups, -1, weight.shape(1)})});
  return reshape(y, steps.with_axis(steps.rank(), outputs));
}

}  // namespace

Tensor cumsum(const Tensor& x, int axis) {
  check_input("cumsum", x, AllowedTypes::numbers);
  axis = check_axis("cumsum", x, axis);
  if (x.size() == 0) return x;
  if (is_traced(x)) [[unlikely]] {
    return trace_one(
        {
            .name = "cumsum",
            .run = [=](Inputs in) { return cumsum(in[0], axis); },
            .gradient = [=](const Backward& b) { return cumsum_gradient(b.gradient(), axis); },
            .batch = [=](const Batch& b) { return cumsum(b.in[0], axis + 1); },
            .primitive = primitive::CumSum{axis},
            .result = TensorSpec(x.shape(), x.dtype()),
        },
        {x});
  }
  Tensor out = Tensor::empty(x.shape(), x.dtype(), x.device());
  backend_of(out).cumsum(x.contiguous(), split_at(x.shape(), axis), out);
  return out;
}

Tensor linear_recurrence(const Tensor& a, const Tensor& b, const LinearRecurrenceOptions& options) {
  constexpr std::string_view kName = "linear_recurrence";
  check_input(kName, b, AllowedTypes::floats);
  check_same_dtype_and_device(kName, b, a);
  const int axis = check_axis(kName, b, options.axis);
  const Shape step = b.shape().without_axis(axis);
  const Tensor h = options.initial.defined() ? options.initial : zeros({}, b.dtype(), b.device());
  check_same_dtype_and_device(kName, b, h);
  require(broadcast_shapes(kName, a.shape(), b.shape()) == b.shape() &&
              broadcast_shapes(kName, h.shape(), step) == step,
          "{}: expected a to broadcast to b, {}, and initial to one step of it; got {} and {}",
          kName, b, a, h);
  if (b.size() == 0) return b;
  const std::vector<Tensor> factors = unstack(broadcast_to(a, b.shape()), axis);
  return scan_along(b, axis, h, [&](const Tensor& last, const Tensor& term, size_t t) {
    return factors[t] * last + term;
  });
}

CausalConv1dResult causal_conv1d(const Tensor& x, const Tensor& weight,
                                 const CausalConv1dOptions& options) {
  constexpr std::string_view kName = "causal_conv1d";
  check_input(kName, x, AllowedTypes::floats);
  check_same_dtype_and_device(kName, x, weight);
  require(x.rank() >= 2 && x.shape(-1) > 0 && weight.rank() == 3 && weight.size() > 0 &&
              x.shape(-1) % weight.shape(1) == 0 &&
              weight.shape(0) % (x.shape(-1) / weight.shape(1)) == 0,
          "{}: expected x [..., T, C] and a weight [outputs, C / groups, K], got {} and {}", kName,
          x, weight);
  require(options.dilation > 0 && options.dilation <= int64_t{1} << 30,
          "{}: expected a dilation from 1 to 2^30, got {}", kName, options.dilation);
  const TensorSpec bias({weight.shape(0)}, x.dtype());
  require(!options.bias.defined() || bias.accepts(options.bias), "{}: bias: expected {}, got {}",
          kName, bias, options.bias);
  Shape before = x.shape();
  before[-2] = (weight.shape(2) - 1) * options.dilation;
  const Tensor past = options.past.defined() ? options.past : zeros(before, x.dtype(), x.device());
  require(TensorSpec(before, x.dtype()).accepts(past), "{}: past: expected {}, got {}", kName,
          TensorSpec(before, x.dtype()), past);

  const int64_t steps = x.shape(-2);
  const Tensor all = concat({past, x}, -2);
  Tensor sum = options.bias;
  for (int64_t first = 0; const Tensor& tap : unstack(weight, 2)) {
    const Tensor inputs = slice(all, -2, first, first + steps);
    sum = add_defined(sum, grouped_product(inputs, tap, x.shape(-1) / weight.shape(1)));
    first += options.dilation;
  }
  // A copy, since a view would keep the whole chunk alive.
  const Tensor kept = slice(all, -2, steps, all.shape(-2));
  return {sum, is_traced(kept) ? kept : kept.clone()};
}

}  // namespace nestrnn
