#include "core/internal/dispatch.h"
#include "core/internal/tensor_access.h"
#include "core/internal/walk.h"
#include "core/src/cpu/cpu_backend.h"
#include "core/src/cpu/vector_math.h"

namespace nestrnn::internal {
namespace {

// Calls `run(offsets, out)` for each run of the walk, with its place in the contiguous result.
template <class Out, size_t N, class Run>
void fill_runs(const Walk<N>& walk, const Tensor& out, const Run& run) {
  Out* next = raw<Out>(out);
  for_each_run(walk, [&](const auto& at) { run(at, std::exchange(next, next + walk.sizes[0])); });
}

template <class T>
void binary_as(BinaryOp op, const Tensor& left, const Tensor& right, const Tensor& out) {
  const Walk<2> walk = make_walk<2>(out.shape(), {&left, &right});
  const int64_t count = walk.sizes[0];
  const int64_t a_step = walk.strides[0][0];
  const int64_t b_step = walk.strides[1][0];
  const T* a = raw<T>(left);
  const T* b = raw<T>(right);
  if (is_comparison(op)) {
    return fill_runs<bool>(walk, out, [&](const auto& at, bool* result) {
      for (int64_t i = 0; i < count; ++i) {
        result[i] = compare(op, a[at[0] + i * a_step], b[at[1] + i * b_step]);
      }
    });
  }
  fill_runs<T>(walk, out, [&](const auto& at, T* result) {
    if constexpr (std::is_same_v<T, float>) {
      if (op != BinaryOp::mod)
        return vector_binary(op, a + at[0], a_step, b + at[1], b_step, result, count);
    }
    for (int64_t i = 0; i < count; ++i) {
      result[i] = combine(op, a[at[0] + i * a_step], b[at[1] + i * b_step]);
    }
  });
}

}  // namespace

void CpuBackend::unary(Unary function, const Tensor& x, const Tensor& out) const {
  if (x.dtype() == DType::float32 && x.is_contiguous())
    return vector_unary(function, raw<float>(x), raw<float>(out), x.size());
  const Walk<1> walk = make_walk<1>(out.shape(), {&x});
  if (walk.strides[0][0] != 1) {  // every layout must reach the same kernel, for the same bits
    copy(x, out);
    return unary(function, out, out);
  }
  const int64_t count = walk.sizes[0];
  visit_number(x.dtype(), [&]<class T>(T) {
    fill_runs<T>(walk, out, [&](const auto& at, T* result) {
      const T* values = raw<T>(x) + at[0];
      if constexpr (std::is_same_v<T, float>) {
        vector_unary(function, values, result, count);
      } else {
        for (int64_t i = 0; i < count; ++i) result[i] = apply(function, values[i]);
      }
    });
  });
}

void CpuBackend::binary(BinaryOp op, const Tensor& a, const Tensor& b, const Tensor& out) const {
  // The commonest case in a cell needs no walk.
  const auto is_whole = [&](const Tensor& x) {
    return x.size() == out.size() && x.is_contiguous();
  };
  if (out.dtype() == DType::float32 && op != BinaryOp::mod && is_whole(a) && is_whole(b))
    return vector_binary(op, raw<float>(a), 1, raw<float>(b), 1, raw<float>(out), out.size());
  visit_element(a.dtype(), [&]<class T>(T) { binary_as<T>(op, a, b, out); });
}

void CpuBackend::select(const Tensor& condition, const Tensor& x, const Tensor& y,
                        const Tensor& out) const {
  const Walk<3> walk = make_walk<3>(out.shape(), {&condition, &x, &y});
  visit_bits(out.dtype(), [&]<class Bits>(Bits) {
    fill_runs<Bits>(walk, out, [&](const auto& at, Bits* result) {
      const bool* chosen = raw<bool>(condition) + at[0];
      const Bits* a = raw<Bits>(x) + at[1];
      const Bits* b = raw<Bits>(y) + at[2];
      for (int64_t i = 0; i < walk.sizes[0]; ++i) {
        result[i] =
            chosen[i * walk.strides[0][0]] ? a[i * walk.strides[1][0]] : b[i * walk.strides[2][0]];
      }
    });
  });
}

}  // namespace nestrnn::internal
