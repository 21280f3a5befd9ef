#include <algorithm>
#include <limits>
#include <vector>

#include "core/internal/dispatch.h"
#include "core/internal/tensor_access.h"
#include "core/src/cpu/cpu_backend.h"
#include "core/src/cpu/vector_math.h"
#include "core/src/cpu/window_classes.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/pooling.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/functions-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

// The commonest pooling, 2 × 2 with a stride of 2, of one plane in one pass. It takes the maxima in
// the order of the other kernels. False if the lines are too short for it.
bool max_pool_2x2([[maybe_unused]] const float* in, [[maybe_unused]] int64_t in_width,
                  [[maybe_unused]] float* out, [[maybe_unused]] int64_t height,
                  [[maybe_unused]] int64_t width) {
#if HWY_TARGET == HWY_SCALAR
  return false;
#else
  if (width < kLanes) return false;
  const Arithmetic<BinaryOp::maximum> larger;
  for (int64_t y = 0; y < height; ++y, in += 2 * in_width, out += width) {
    for (int64_t next = 0; next < width; next += kLanes) {
      const int64_t i = std::min(next, width - kLanes);
      const float* top = in + 2 * i;
      const Vec left = larger(load(top), load(top + in_width));
      const Vec right = larger(load(top + kLanes), load(top + in_width + kLanes));
      store(larger(hn::ConcatEven(Floats(), right, left), hn::ConcatOdd(Floats(), right, left)),
            out + i);
    }
  }
  return true;
#endif
}

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(max_pool_2x2);

namespace {

bool is_pairs(const WindowAxis& axis) {
  return axis.taps == 2 && axis.stride == 2 && axis.dilation == 1;
}

template <class T>
void elementwise_max(const T* a, const T* b, T* out, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    vector_binary(BinaryOp::maximum, a, 1, b, 1, out, count);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = combine(BinaryOp::maximum, a[i], b[i]);
  }
}

// Sets out[i] to the largest of in[i], in[i + step], ..., for i from 0 to count - 1.
template <class T>
void sliding_max(const T* in, int64_t taps, int64_t step, T* out, int64_t count) {
  elementwise_max(in, taps > 1 ? in + step : in, out, count);
  for (int64_t tap = 2; tap < taps; ++tap) elementwise_max(out, in + tap * step, out, count);
}

// For windows that span only the height, on whole lines. Taps that fall on padding are skipped.
template <class T>
void pool_lines(const Tensor& x, const WindowAxis& down, const Tensor& out) {
  const int64_t height = x.shape(2);
  const int64_t width = x.shape(3);
  const std::vector<WindowClass> classes = window_classes(down, height);
  for (int64_t plane = 0; plane < x.shape(0) * x.shape(1); ++plane) {
    for (const WindowClass& lines : classes) {
      const T* in = raw<T>(x) + (plane * height + lines.input.first) * width;
      T* to = raw<T>(out) + (plane * down.outputs + lines.output.first) * width;
      const int64_t step = down.dilation * width;
      if (lines.taps == 0) {
        std::fill_n(to, lines.count * width, -std::numeric_limits<T>::infinity());
      } else if (down.stride == 1) {
        sliding_max(in, lines.taps, step, to, lines.count * width);
      } else {
        for (int64_t y = 0; y < lines.count; ++y)
          sliding_max(in + y * down.stride * width, lines.taps, step, to + y * width, width);
      }
    }
  }
}

// Pools down first, and then across at every position of a plane, which vectorises whatever the
// stride. The positions between windows are dropped last.
template <class T>
void pool_planes(const Tensor& x, const Windows& windows, const Tensor& out) {
  const auto& [down, across] = windows;
  const int64_t width = x.shape(3);
  const Tensor scratch = Tensor::empty({2, down.outputs, width}, x.dtype());
  T* lines = raw<T>(scratch);
  T* maxima = lines + down.outputs * width;
  T* next = raw<T>(out);
  for (int64_t plane = 0; plane < x.shape(0) * x.shape(1); ++plane) {
    const T* in = raw<T>(x) + plane * x.shape(2) * width;
    if constexpr (std::is_same_v<T, float>) {
      if (is_pairs(down) && is_pairs(across) &&
          HWY_DYNAMIC_DISPATCH(max_pool_2x2)(in, width, next, down.outputs, across.outputs)) {
        next += down.outputs * across.outputs;
        continue;
      }
    }
    for (int64_t y = 0; y < down.outputs; ++y)
      sliding_max(in + y * down.stride * width, down.taps, down.dilation * width, lines + y * width,
                  width);
    sliding_max(lines, across.taps, across.dilation, maxima,
                down.outputs * width - across.span() + 1);
    for (int64_t y = 0; y < down.outputs; ++y) {
      const auto keep_every = [&](int64_t stride) {
        for (int64_t i = 0; i < across.outputs; ++i) *next++ = maxima[y * width + i * stride];
      };
      across.stride == 2 ? keep_every(2) : keep_every(across.stride);  // a constant vectorises
    }
  }
}

}  // namespace

void CpuBackend::max_pool(const Tensor& x, const Windows& windows, const Tensor& out) const {
  if (windows[1].is_pointwise(x.shape(3))) {
    const Tensor in = x.contiguous();
    return visit_float(x.dtype(), [&]<class T>(T) { pool_lines<T>(in, windows[0], out); });
  }
  const auto is_inside = [&](int i) {
    return windows[i].before == 0 && windows[i].reach() <= x.shape(2 + i);
  };
  const Tensor in = is_inside(0) && is_inside(1)
                        ? x.contiguous()
                        : pad_for_windows(windows, x, -std::numeric_limits<double>::infinity());
  visit_float(x.dtype(), [&]<class T>(T) { pool_planes<T>(in, windows, out); });
}

}  // namespace nestrnn::internal
#endif
