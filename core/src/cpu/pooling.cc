#include <algorithm>
#include <limits>

#include "core/internal/backend.h"
#include "core/internal/dispatch.h"
#include "core/internal/tensor_access.h"
#include "core/internal/windows.h"
#include "core/src/cpu/vector_math.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/creation.h"

namespace nestrnn::internal {
namespace {

template <class T>
void keep_larger(const T* a, const T* b, T* out, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    vector_binary(BinaryOp::maximum, a, 1, b, 1, out, count);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = combine(BinaryOp::maximum, a[i], b[i]);
  }
}

// Sets out[i] to the largest of in[i], in[i + step], ..., for `count` places.
template <class T>
void slide(const T* in, int64_t taps, int64_t step, T* out, int64_t count) {
  keep_larger(in, taps > 1 ? in + step : in, out, count);
  for (int64_t tap = 2; tap < taps; ++tap) keep_larger(out, in + tap * step, out, count);
}

// Down first, and then across at every place of a whole plane, which vectorises whatever the
// stride. The places between windows are dropped last.
template <class T>
void pool_planes(const Tensor& x, const Windows& windows, const Tensor& out) {
  const auto& [down, across] = windows;
  const int64_t width = x.shape(3);
  const Tensor scratch = Tensor::empty({2, down.outputs, width}, x.dtype());
  T* lines = raw<T>(scratch);
  T* places = lines + down.outputs * width;
  T* next = raw<T>(out);
  for (int64_t plane = 0; plane < x.shape(0) * x.shape(1); ++plane) {
    const T* in = raw<T>(x) + plane * x.shape(2) * width;
    for (int64_t y = 0; y < down.outputs; ++y)
      slide(in + y * down.stride * width, down.taps, down.dilation * width, lines + y * width,
            width);
    slide(lines, across.taps, across.dilation, places, down.outputs * width - across.span() + 1);
    for (int64_t y = 0; y < down.outputs; ++y) {
      const auto keep_every = [&](int64_t stride) {
        for (int64_t i = 0; i < across.outputs; ++i) *next++ = places[y * width + i * stride];
      };
      across.stride == 2 ? keep_every(2) : keep_every(across.stride);  // a constant vectorises
    }
  }
}

}  // namespace

Tensor reached_by(const Windows& windows, const Tensor& x, double padding, int64_t slack) {
  const Shape shape{x.shape(0), x.shape(1), windows[0].reach(), windows[1].reach()};
  const Tensor all =
      view(full({shape.elements() + slack}, padding, x.dtype()), shape, row_major_strides(shape));
  Tensor from = x;
  Tensor to = all;
  for (int axis = 2; const WindowAxis& window : windows) {
    const int64_t begin = std::max<int64_t>(window.before, 0);
    const int64_t end = std::min(window.before + x.shape(axis), window.reach());
    if (end <= begin) return all;
    from = narrow(from, axis, begin - window.before, end - begin);
    to = narrow(to, axis++, begin, end - begin);
  }
  if (to.size() > 0) cpu_backend().copy(from, to);
  return all;
}

Tensor max_pool(const Tensor& x, const Windows& windows) {
  check_input("max_pool", x, Takes::floats);
  require(x.device().is_cpu(), "max_pool: expected a tensor on the CPU, got {}", x);
  const Tensor out =
      Tensor::empty({x.shape(0), x.shape(1), windows[0].outputs, windows[1].outputs}, x.dtype());
  if (out.size() == 0) return out;
  const auto is_inside = [&](int i) {
    return windows[i].before == 0 && windows[i].reach() <= x.shape(2 + i);
  };
  const Tensor in = is_inside(0) && is_inside(1)
                        ? x.contiguous()
                        : reached_by(windows, x, -std::numeric_limits<double>::infinity());
  visit_float(x.dtype(), [&]<class T>(T) { pool_planes<T>(in, windows, out); });
  return out;
}

}  // namespace nestrnn::internal
