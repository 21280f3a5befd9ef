#include <algorithm>
#include <array>

#include "core/internal/dispatch.h"
#include "core/internal/strided.h"
#include "core/internal/tensor_access.h"
#include "core/src/cpu/cpu_backend.h"
#include "core/src/cpu/vector_math.h"

namespace nestrnn::internal {
namespace {

// Calls `run(offsets, out)` for each run of the walk, where `out` points into the contiguous
// result.
template <class Out, size_t N, class Run>
void fill_runs(const Walk<N>& walk, std::byte* out, const Run& run) {
  auto* next = reinterpret_cast<Out*>(out);
  for_each_run(walk, [&](const auto& at) { run(at, std::exchange(next, next + walk.sizes[0])); });
}

template <class T, class Out>
using BinaryLoop = void (*)(BinaryOp op, const T* a, int64_t a_step, const T* b, int64_t b_step,
                            Out* out, int64_t count);

template <class T>
void any_op_loop(BinaryOp op, const T* a, int64_t a_step, const T* b, int64_t b_step, T* out,
                 int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = combine(op, a[i * a_step], b[i * b_step]);
}

// With the op and the usual steps as constants, the compiler vectorises the loop.
template <BinaryOp kOp, class T, class Out>
void one_op_loop(BinaryOp /*op*/, const T* a, int64_t a_step, const T* b, int64_t b_step, Out* out,
                 int64_t count) {
  const auto function = [](T x, T y) -> Out {
    if constexpr (is_comparison(kOp)) return compare(kOp, x, y);
    return combine(kOp, x, y);
  };
  if (a_step == 1 && b_step == 0) {
    const T number = *b;
    for (int64_t i = 0; i < count; ++i) out[i] = function(a[i], number);
  } else if (a_step == 1 && b_step == 1) {
    for (int64_t i = 0; i < count; ++i) out[i] = function(a[i], b[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = function(a[i * a_step], b[i * b_step]);
  }
}

template <class T>
BinaryLoop<T, bool> comparison_loop(BinaryOp op) {
  using enum BinaryOp;
  switch (op) {
    case equal: return one_op_loop<equal>;
    case not_equal: return one_op_loop<not_equal>;
    case less: return one_op_loop<less>;
    default: return one_op_loop<less_equal>;
  }
}

template <class T>
BinaryLoop<T, T> arithmetic_loop(BinaryOp op) {
  using enum BinaryOp;
  if constexpr (std::is_same_v<T, float>) {
    return op == mod ? any_op_loop<T> : vector_binary;
  } else {
    switch (op) {
      case add: return one_op_loop<add>;
      case subtract: return one_op_loop<subtract>;
      case multiply: return one_op_loop<multiply>;
      case minimum: return one_op_loop<minimum>;
      case maximum: return one_op_loop<maximum>;
      default: return any_op_loop;
    }
  }
}

// Runs that are shorter than a vector are gathered, since a partial vector costs more than several
// full ones.
void run_gathered(BinaryLoop<float, float> loop, BinaryOp op, const Walk<2>& walk, const float* a,
                  const float* b, float* out) {
  std::array<float, 512> left;
  std::array<float, 512> right;
  int64_t count = 0;
  const auto flush = [&] {
    loop(op, left.data(), 1, right.data(), 1, out, count);
    out += std::exchange(count, 0);
  };
  for_each_run(walk, [&](const auto& at) {
    if (count + walk.sizes[0] > std::ssize(left)) flush();
    for (int64_t i = 0; i < walk.sizes[0]; ++i, ++count) {
      left[count] = a[at[0] + i * walk.strides[0][0]];
      right[count] = b[at[1] + i * walk.strides[1][0]];
    }
  });
  flush();
}

template <class T, class Out>
void run_binary(BinaryLoop<T, Out> loop, BinaryOp op, const Walk<2>& walk, const T* a, const T* b,
                std::byte* out) {
  if constexpr (std::is_same_v<Out, float>) {
    if (walk.sizes[0] < 8) return run_gathered(loop, op, walk, a, b, reinterpret_cast<float*>(out));
  }
  fill_runs<Out>(walk, out, [&](const auto& at, Out* result) {
    loop(op, a + at[0], walk.strides[0][0], b + at[1], walk.strides[1][0], result, walk.sizes[0]);
  });
}

}  // namespace

void strided_binary(const Walk<2>& walk, BinaryOp op, DType dtype, const std::byte* a,
                    const std::byte* b, std::byte* out) {
  visit_element(dtype, [&]<class T>(T) {
    const auto* left = reinterpret_cast<const T*>(a);
    const auto* right = reinterpret_cast<const T*>(b);
    if (is_comparison(op)) return run_binary(comparison_loop<T>(op), op, walk, left, right, out);
    run_binary(arithmetic_loop<T>(op), op, walk, left, right, out);
  });
}

void strided_select(const Walk<3>& walk, const bool* condition, DType dtype, const std::byte* a,
                    const std::byte* b, std::byte* out) {
  const int64_t count = walk.sizes[0];
  const int64_t step = walk.strides[0][0];
  const int64_t a_step = walk.strides[1][0];
  const int64_t b_step = walk.strides[2][0];
  visit_bits(dtype, [&]<class Bits>(Bits) {
    fill_runs<Bits>(walk, out, [&](const auto& at, Bits* result) {
      const bool* chosen = condition + at[0];
      const Bits* x = reinterpret_cast<const Bits*>(a) + at[1];
      const Bits* y = reinterpret_cast<const Bits*>(b) + at[2];
      if (step == 0) {  // as with a mask of rows
        const Bits* from = *chosen ? x : y;
        const int64_t from_step = *chosen ? a_step : b_step;
        if (from_step == 0) return void(std::fill_n(result, count, *from));
        if (from_step == 1) return void(std::copy_n(from, count, result));
      }
      for (int64_t i = 0; i < count; ++i)
        result[i] = chosen[i * step] ? x[i * a_step] : y[i * b_step];
    });
  });
}

void CpuBackend::unary(Unary function, const Tensor& x, const Tensor& out) const {
  if (x.dtype() == DType::float32 && x.is_contiguous())
    return vector_unary(function, raw<float>(x), raw<float>(out), x.size());
  const Walk<1> walk = make_walk<1>(out.shape(), {&x});
  if (walk.strides[0][0] != 1) {  // one kernel for every layout, so that results match
    copy(x, out);
    return unary(function, out, out);
  }
  const int64_t count = walk.sizes[0];
  visit_number(x.dtype(), [&]<class T>(T) {
    fill_runs<T>(walk, raw(out), [&](const auto& at, T* result) {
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
  strided_binary(make_walk<2>(out.shape(), {&a, &b}), op, a.dtype(), raw(a), raw(b), raw(out));
}

void CpuBackend::select(const Tensor& condition, const Tensor& x, const Tensor& y,
                        const Tensor& out) const {
  strided_select(make_walk<3>(out.shape(), {&condition, &x, &y}), raw<bool>(condition), out.dtype(),
                 raw(x), raw(y), raw(out));
}

}  // namespace nestrnn::internal
