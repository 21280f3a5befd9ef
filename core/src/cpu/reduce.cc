#include <algorithm>
#include <numeric>

#include "core/internal/dispatch.h"
#include "core/internal/tensor_access.h"
#include "core/internal/vector_reduce.h"
#include "core/src/cpu/cpu_backend.h"
#include "core/src/cpu/sums.h"

namespace nestrnn::internal {
namespace {

template <class T>
void reduce_block(ReduceOp op, const T* x, int64_t size, int64_t inner, const Tensor& out,
                  int64_t at) {
  if (op == ReduceOp::argmax) {
    for (int64_t j = 0; j < inner; ++j) {
      int64_t best = 0;
      for (int64_t i = 1; i < size; ++i) {
        if (beats(x[i * inner + j], x[best * inner + j])) best = i;
      }
      raw<int64_t>(out)[at + j] = best;
    }
    return;
  }
  T* result = raw<T>(out) + at;
  if (op != ReduceOp::sum) {
    const BinaryOp combiner = op == ReduceOp::min ? BinaryOp::minimum : BinaryOp::maximum;
    std::copy_n(x, inner, result);
    for (int64_t i = 1; i < size; ++i) {
      for (int64_t j = 0; j < inner; ++j)
        result[j] = combine(combiner, result[j], x[i * inner + j]);
    }
  } else if (inner == 1) {
    *result = sum_adjacent(x, size);
  } else {
    sum_columns(x, size, inner, result);
  }
}

}  // namespace

void CpuBackend::reduce(ReduceOp op, const Tensor& x, AxisSplit axis, const Tensor& out) const {
  if (x.dtype() == DType::float32 && op != ReduceOp::argmax)
    return vector_reduce(op, raw<float>(x), axis, raw<float>(out));
  visit_element(x.dtype(), [&]<class T>(T) {
    for (int64_t i = 0; i < axis.outer; ++i) {
      const T* block = raw<T>(x) + i * axis.size * axis.inner;
      reduce_block(op, block, axis.size, axis.inner, out, i * axis.inner);
    }
  });
}

void CpuBackend::top_k(const Tensor& x, const Tensor& indices) const {
  const int64_t width = x.shape(-1);
  const int64_t k = indices.shape(-1);
  visit_number(x.dtype(), [&]<class T>(T) {
    for (int64_t row = 0; row < x.size() / width; ++row) {
      const T* values = raw<T>(x) + row * width;
      const auto precedes = [&](int64_t a, int64_t b) {
        return ranks_before(values[a], a, values[b], b);
      };
      // A heap with the smallest of the top k at its root. One comparison with the root rejects
      // most values.
      const std::span best(raw<int64_t>(indices) + row * k, k);
      std::iota(best.begin(), best.end(), 0);
      std::ranges::make_heap(best, precedes);
      T worst = values[best.front()];
      for (int64_t i = k; i < width; ++i) {
        if (values[i] <= worst || !precedes(i, best.front())) continue;
        std::ranges::pop_heap(best, precedes);
        best.back() = i;
        std::ranges::push_heap(best, precedes);
        worst = values[best.front()];
      }
      std::ranges::sort_heap(best, precedes);
    }
  });
}

}  // namespace nestrnn::internal
