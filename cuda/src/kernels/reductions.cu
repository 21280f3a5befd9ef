#include "core/internal/dispatch.h"
#include "cuda/src/kernels/reductions.h"
#include "cuda/src/kernels/threads.cuh"

namespace nestrnn::internal::cuda {
namespace {

// Merges the values of the lanes of each group. Every thread of the block must call it.
template <class T, class Merge>
__device__ T reduce_lanes(T value, const Merge& merge) {
  T* lanes = shared<T>() + threadIdx.y * blockDim.x;
  lanes[threadIdx.x] = value;
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    if (threadIdx.x < half)
      lanes[threadIdx.x] = merge(lanes[threadIdx.x], lanes[threadIdx.x + half]);
    __syncthreads();
  }
  const T merged = lanes[0];
  __syncthreads();  // before the next call overwrites it
  return merged;
}

// The sum of term(0) to term(count - 1), for every lane of the group.
template <class T, class Term>
__device__ T sum_over(int64_t count, const Term& term) {
  T sum = 0;
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) sum += static_cast<T>(term(i));
  return reduce_lanes(sum, [](T a, T b) { return a + b; });
}

template <class T>
struct Candidate {
  T value;
  int64_t index;
};

// The first largest or smallest of x[0], x[stride], ..., or the first NaN.
template <class T>
__device__ Candidate<T> arg_max_or_min(const T* x, int64_t count, int64_t stride, bool smallest) {
  const auto better = [=](Candidate<T> a, Candidate<T> b) {
    const Candidate<T> early = a.index < b.index ? a : b;
    const Candidate<T> late = a.index < b.index ? b : a;
    const bool wins =
        smallest ? late.value < early.value || is_nan(late.value) : beats(late.value, early.value);
    return wins ? late : early;
  };
  Candidate<T> best{x[0], 0};
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) best = better(best, {x[i * stride], i});
  return reduce_lanes(best, better);
}

// A group past the end rereads the last group's input, to reach the barriers, and writes nothing.
struct Group {
  __device__ explicit Group(int64_t count) {
    index = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
    writes = index < count;
    if (!writes) index = count - 1;
  }
  int64_t index;
  bool writes;
};

template <class T>
__global__ void reduce(const __grid_constant__ ReduceArgs args) {
  const Group group(args.results);
  const int64_t block = group.index / args.inner;
  const T* x = static_cast<const T*>(args.x) + block * (args.size - 1) * args.inner + group.index;
  const bool writes = group.writes && threadIdx.x == 0;
  if (args.op == ReduceOp::sum) {
    const auto sum = sum_over<Sum<T>>(args.size, [&](int64_t i) { return x[i * args.inner]; });
    if (writes) static_cast<T*>(args.out)[group.index] = static_cast<T>(sum);
    return;
  }
  const Candidate<T> best = arg_max_or_min(x, args.size, args.inner, args.op == ReduceOp::min);
  if (writes && args.op == ReduceOp::argmax) {
    static_cast<int64_t*>(args.out)[group.index] = best.index;
  } else if (writes) {
    static_cast<T*>(args.out)[group.index] = best.value;
  }
}

// One pass for each of the k results, which selects the best element ranked after the previous one.
template <class T>
__global__ void top_k(const __grid_constant__ TopKArgs args) {
  const Group group(args.rows);
  const T* x = static_cast<const T*>(args.x) + group.index * args.width;
  const auto precedes = [&](int64_t a, int64_t b) { return ranks_before(x[a], a, x[b], b); };
  const auto better = [&](int64_t a, int64_t b) {
    return b < 0 || (a >= 0 && precedes(a, b)) ? a : b;
  };
  int64_t last = -1;
  for (int64_t rank = 0; rank < args.k; ++rank) {
    int64_t best = -1;
    for (int64_t i = threadIdx.x; i < args.width; i += blockDim.x) {
      if (last < 0 || precedes(last, i)) best = better(best, i);
    }
    last = reduce_lanes(best, better);
    if (group.writes && threadIdx.x == 0) args.indices[group.index * args.k + rank] = last;
  }
}

template <class T>
__global__ void scatter_add(const __grid_constant__ ScatterAddArgs args) {
  for_each_index(args.columns, [&](int64_t column) {
    const int64_t block = column / args.inner;
    const T* from =
        static_cast<const T*>(args.values) + block * (args.count - 1) * args.inner + column;
    T* to = static_cast<T*>(args.out) + block * (args.size - 1) * args.inner + column;
    for (int64_t i = 0; i < args.count; ++i) {
      const int64_t index = args.indices[i];
      if (0 <= index && index < args.size) to[index * args.inner] += from[i * args.inner];
    }
  });
}

template <class T>
__global__ void normalize(const __grid_constant__ NormalizeArgs args) {
  const Group group(args.rows);
  const int64_t width = args.width;
  const T* x = static_cast<const T*>(args.x) + group.index * width;
  const auto write_row = [&](const auto& element) {
    T* out = static_cast<T*>(args.out) + group.index * width;
    for (int64_t i = threadIdx.x; group.writes && i < width; i += blockDim.x) out[i] = element(i);
  };

  if (args.kind == Normalization::layer_norm) {
    const T mean = sum_over<T>(width, [&](int64_t i) { return x[i]; }) / static_cast<T>(width);
    const T squares = sum_over<T>(width, [&](int64_t i) { return (x[i] - mean) * (x[i] - mean); });
    const T factor = 1 / std::sqrt(squares / static_cast<T>(width) + static_cast<T>(args.epsilon));
    const auto* scale = static_cast<const T*>(args.scale);
    const auto* offset = static_cast<const T*>(args.offset);
    return write_row([&](int64_t i) {
      return (x[i] - mean) * factor * (scale != nullptr ? scale[i] : 1) +
             (offset != nullptr ? offset[i] : 0);
    });
  }
  const T max_value = arg_max_or_min(x, width, 1, false).value;
  const T total = sum_over<T>(width, [&](int64_t i) { return std::exp(x[i] - max_value); });
  if (args.kind == Normalization::softmax)
    return write_row([&](int64_t i) { return std::exp(x[i] - max_value) / total; });
  const T logarithm = std::log(total);
  write_row([&](int64_t i) { return x[i] - max_value - logarithm; });
}

}  // namespace

Kernel<ReduceArgs> reduce_kernel(DType dtype) {
  return visit_element(dtype, []<class T>(T) -> Kernel<ReduceArgs> { return reduce<T>; });
}

Kernel<TopKArgs> top_k_kernel(DType dtype) {
  return visit_number(dtype, []<class T>(T) -> Kernel<TopKArgs> { return top_k<T>; });
}

Kernel<ScatterAddArgs> scatter_add_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) -> Kernel<ScatterAddArgs> { return scatter_add<T>; });
}

Kernel<NormalizeArgs> normalize_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) -> Kernel<NormalizeArgs> { return normalize<T>; });
}

}  // namespace nestrnn::internal::cuda
