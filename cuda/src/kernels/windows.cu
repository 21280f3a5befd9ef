#include <limits>

#include "core/internal/dispatch.h"
#include "cuda/src/kernels/threads.cuh"
#include "cuda/src/kernels/windows.h"

namespace nestrnn::internal::cuda {
namespace {

struct Index {
  int64_t n, c, h, w;
};

template <class T>
__device__ T& element(const Images& images, Index at) {
  return static_cast<T*>(images.data)[at.n * images.strides[0] + at.c * images.strides[1] +
                                      at.h * images.strides[2] + at.w * images.strides[3]];
}

// Sets each element of `out` to `compute(index)`.
template <class T, class Compute>
__device__ void fill_images(const Images& out, const Compute& compute) {
  const int64_t* sizes = out.sizes;
  for_each_index(sizes[0] * sizes[1] * sizes[2] * sizes[3], [&](int64_t i) {
    const int64_t position = i / sizes[0];
    const int64_t line = position / sizes[3];
    const int64_t channel = line / sizes[2];
    const Index at{i - position * sizes[0], channel, line - channel * sizes[2],
                   position - line * sizes[3]};
    element<T>(out, at) = compute(at);
  });
}

// The input index that a tap reads for a result, or -1 for padding.
__device__ int64_t source(const Window& window, int64_t size, int64_t result, int64_t tap,
                          bool is_transposed = false) {
  int64_t at = result * window.stride + tap * window.dilation - window.before;
  if (is_transposed) {
    const int64_t spread = result + window.before - tap * window.dilation;
    at = spread % window.stride == 0 ? spread / window.stride : -1;
  }
  return at >= 0 && at < size ? at : -1;
}

// Calls `visit(tap, h, w)` for each tap of a result that is not in the padding.
template <class Visit>
__device__ void for_each_tap(const WindowArgs& args, Index result, bool is_transposed,
                             const Visit& visit) {
  for (int64_t i = 0; i < args.down.taps; ++i) {
    const int64_t h = source(args.down, args.x.sizes[2], result.h, i, is_transposed);
    for (int64_t j = 0; j < args.across.taps && h >= 0; ++j) {
      const int64_t w = source(args.across, args.x.sizes[3], result.w, j, is_transposed);
      if (w >= 0) visit(i * args.across.taps + j, h, w);
    }
  }
}

__global__ void conv(const __grid_constant__ ConvolutionArgs args) {
  const WindowArgs& windows = args.windows;
  const int64_t channels = windows.x.sizes[1] / args.groups;
  const int64_t outputs = windows.out.sizes[1] / args.groups;
  const int64_t taps = windows.down.taps * windows.across.taps;
  fill_images<float>(windows.out, [&](Index at) {
    const int64_t first = at.c / outputs * channels;
    const float* weights = args.weights + at.c * channels * taps;
    float sum = args.bias != nullptr ? args.bias[at.c] : 0;
    for_each_tap(windows, at, args.is_transposed, [&](int64_t tap, int64_t h, int64_t w) {
      for (int64_t c = 0; c < channels; ++c)
        sum += weights[c * taps + tap] * element<float>(windows.x, {at.n, first + c, h, w});
    });
    return sum;
  });
}

template <class T>
__global__ void max_pool(const __grid_constant__ WindowArgs args) {
  fill_images<T>(args.out, [&](Index at) {
    T largest = -std::numeric_limits<T>::infinity();
    for_each_tap(args, at, false, [&](int64_t /*tap*/, int64_t h, int64_t w) {
      largest = combine(BinaryOp::maximum, largest, element<T>(args.x, {at.n, at.c, h, w}));
    });
    return largest;
  });
}

__global__ void im2col(const __grid_constant__ WindowArgs args) {
  fill_images<float>(args.out, [&](Index at) {
    const int64_t line = at.c / args.across.taps;
    const int64_t channel = line / args.down.taps;
    const int64_t h = source(args.down, args.x.sizes[2], at.h, line - channel * args.down.taps);
    const int64_t w = source(args.across, args.x.sizes[3], at.w, at.c - line * args.across.taps);
    return h >= 0 && w >= 0 ? element<float>(args.x, {at.n, channel, h, w}) : 0.F;
  });
}

}  // namespace

Kernel<ConvolutionArgs> convolution_kernel() { return conv; }
Kernel<WindowArgs> im2col_kernel() { return im2col; }

Kernel<WindowArgs> max_pool_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) -> Kernel<WindowArgs> { return max_pool<T>; });
}

}  // namespace nestrnn::internal::cuda
