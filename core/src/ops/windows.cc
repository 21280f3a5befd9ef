// Convolution and pooling.
#include "core/internal/windows.h"

#include <algorithm>

#include "core/internal/backend.h"
#include "core/internal/budgets.h"
#include "core/internal/row_ops.h"
#include "core/internal/trace.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

void check_images(std::string_view op, const Tensor& x) {
  check_input(op, x, AllowedTypes::floats);
  require(x.rank() == 4, "{}: expected [N, C, H, W], got {}", op, x);
}

// For an op that treats each image independently, so that the examples of a `vectorized_map` are
// just more images.
Tensor trace_images(Op op, const Tensor& x) {
  op.batch = [run = op.run](const Batch& batch) -> Results {
    const Tensor all = batch.all(0);
    const Tensor images = merge_leading_axes(all);
    const Tensor out = run({&images, 1})[0];
    return reshape(out, {batch.size, all.shape(1), out.shape(1), out.shape(2), out.shape(3)});
  };
  return trace_one(op, {x});
}

}  // namespace

void check_taps(const Windows& windows, int64_t down, int64_t across) {
  require(windows[0].taps == down && windows[1].taps == across,
          "convolve: expected windows of {} by {} taps, got {} by {}", down, across,
          windows[0].taps, windows[1].taps);
}

double convolution_operations(const PackedConvolution& weights, const Windows& windows,
                              const Shape& x) {
  double operations = static_cast<double>(x[0] * x[1]) * static_cast<double>(weights.outputs()) /
                      static_cast<double>(weights.groups());
  for (int axis = 2; const WindowAxis& window : windows) {
    operations *=
        static_cast<double>(window.taps * (weights.is_transposed() ? x[axis] : window.outputs));
    ++axis;
  }
  return operations;
}

// The kernel pools down the columns first, and then along the rows.
double pooling_operations(const Windows& windows, const Shape& x) {
  const auto& [down, across] = windows;
  return static_cast<double>(x[0] * x[1]) * static_cast<double>(down.outputs) *
         static_cast<double>(across.reach()) * static_cast<double>(down.taps + across.taps);
}

Tensor convolve(const Tensor& x, const std::shared_ptr<const PackedConvolution>& weights,
                const Windows& windows) {
  check_images("convolve", x);
  require(x.dtype() == DType::float32 && x.shape(1) == weights->channels() &&
              x.device() == weights->device(),
          "convolve: expected float32 with {} channels on {}, got {} with {} on {}",
          weights->channels(), weights->device(), x.dtype(), x.shape(1), x.device());
  const Shape shape{x.shape(0), weights->outputs(), windows[0].outputs, windows[1].outputs};
  if (is_traced(x)) [[unlikely]] {
    return trace_images({.name = "convolve",
                         .run = [=](Inputs in) { return convolve(in[0], weights, windows); },
                         .primitive = primitive::Convolution{weights, windows},
                         .result = TensorSpec(shape)},
                        x);
  }
  WorkBudget::spend(convolution_operations(*weights, windows, x.shape()));
  const Tensor out = Tensor::empty(shape, DType::float32, x.device());
  if (out.size() > 0) weights->run(x, windows, out);
  return out;
}

Tensor max_pool(const Tensor& x, const Windows& windows) {
  check_images("max_pool", x);
  const Shape shape{x.shape(0), x.shape(1), windows[0].outputs, windows[1].outputs};
  if (is_traced(x)) [[unlikely]] {
    return trace_images({.name = "max_pool",
                         .run = [=](Inputs in) { return max_pool(in[0], windows); },
                         .primitive = primitive::MaxPool{windows},
                         .result = TensorSpec(shape, x.dtype())},
                        x);
  }
  WorkBudget::spend(pooling_operations(windows, x.shape()));
  const Tensor out = Tensor::empty(shape, x.dtype(), x.device());
  if (out.size() > 0) backend_of(x).max_pool(x, windows, out);
  return out;
}

Tensor pad_for_windows(const Windows& windows, const Tensor& x, double padding) {
  const Tensor all = full({x.shape(0), x.shape(1), windows[0].reach(), windows[1].reach()}, padding,
                          x.dtype(), x.device());
  Tensor from = x;
  Tensor to = all;
  for (int axis = 2; const WindowAxis& window : windows) {
    const int64_t begin = std::max<int64_t>(window.before, 0);
    const int64_t end = std::min(window.before + x.shape(axis), window.reach());
    if (end <= begin) return all;
    from = narrow(from, axis, begin - window.before, end - begin);
    to = narrow(to, axis++, begin, end - begin);
  }
  if (to.size() > 0) backend_of(x).copy(from, to);
  return all;
}

}  // namespace nestrnn::internal
