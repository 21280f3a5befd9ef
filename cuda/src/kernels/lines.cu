#include <cmath>
#include <numbers>

#include "core/internal/dispatch.h"
#include "cuda/src/kernels/lines.h"
#include "cuda/src/kernels/status_word.h"
#include "cuda/src/kernels/threads.cuh"

namespace nestrnn::internal::cuda {
namespace {

template <class T>
__global__ void cumsum(const __grid_constant__ CumSumArgs args) {
  for_each_index(args.lines, [&](int64_t line) {
    const int64_t first = line / args.inner * args.size * args.inner + line % args.inner;
    const T* x = static_cast<const T*>(args.x) + first;
    T* out = static_cast<T*>(args.out) + first;
    T sum = x[0];
    out[0] = sum;
    for (int64_t i = 1; i < args.size; ++i) {
      sum = combine(BinaryOp::add, sum, x[i * args.inner]);
      out[i * args.inner] = sum;
    }
  });
}

template <class T>
__global__ void scatter(const __grid_constant__ ScatterArgs args) {
  for_each_index(args.width, [&](int64_t column) {
    const int64_t* indices = args.indices + column % args.lanes;
    for (int64_t i = 0; i < args.count; ++i) {
      const int64_t block = indices[i * args.lanes];
      if (block < 0 || block >= args.blocks) {
        *args.status = status_word(Fault::update, block);
        continue;
      }
      const T update = static_cast<const T*>(args.updates)[i * args.width + column];
      T& value = static_cast<T*>(args.out)[block * args.width + column];
      value = args.combines ? combine(args.op, value, update) : update;
    }
  });
}

template <class T>
__global__ void dft(const __grid_constant__ DftArgs args) {
  // A real result comes from half a spectrum, most of whose bins stand for their mirror images too.
  const bool is_real = args.out_parts == 1;
  const int64_t needed = is_real ? args.length / 2 + 1 : args.length;
  const int64_t terms = args.size < needed ? args.size : needed;
  const int64_t step = args.inner * args.parts * args.lanes;
  const T angle_step =
      (args.is_inverse ? 2 : -2) * std::numbers::pi_v<T> / static_cast<T>(args.length);
  for_each_index(args.outer * args.bins * args.inner * args.lanes, [&](int64_t i) {
    const int64_t lane = i % args.lanes;
    const int64_t position = i / args.lanes;
    const int64_t bin = position / args.inner % args.bins;
    const T* x = static_cast<const T*>(args.x) +
                 position / args.inner / args.bins * args.size * step +
                 position % args.inner * args.parts * args.lanes + lane;
    T real = 0;
    T imaginary = 0;
    for (int64_t n = 0, phase = 0; n < terms; ++n, x += step) {
      // The phase is an exact integer, from -length / 2 to length / 2.
      const T angle =
          angle_step * static_cast<T>(2 * phase > args.length ? phase - args.length : phase);
      const T cosine = std::cos(angle);
      const T sine = 2 * phase == args.length ? 0 : std::sin(angle);
      const T weight = is_real && n > 0 && 2 * n != args.length ? 2 : 1;
      const T a = weight * x[0];
      const T b = args.parts == 2 ? weight * x[args.lanes] : 0;
      real += a * cosine - b * sine;
      imaginary += a * sine + b * cosine;
      phase += phase + bin < args.length ? bin : bin - args.length;
    }
    const T scale = args.is_inverse ? 1 / static_cast<T>(args.length) : 1;
    T* out = static_cast<T*>(args.out) + position * args.out_parts * args.lanes + lane;
    out[0] = real * scale;
    if (!is_real) out[args.lanes] = imaginary * scale;
  });
}

}  // namespace

Kernel<CumSumArgs> cumsum_kernel(DType dtype) {
  return visit_number(dtype, []<class T>(T) -> Kernel<CumSumArgs> { return cumsum<T>; });
}

Kernel<ScatterArgs> scatter_kernel(DType dtype) {
  return visit_element(dtype, []<class T>(T) -> Kernel<ScatterArgs> { return scatter<T>; });
}

Kernel<DftArgs> dft_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) -> Kernel<DftArgs> { return dft<T>; });
}

}  // namespace nestrnn::internal::cuda
