// Ops that combine elements along axes. A negative axis counts from the end.
#pragma once

#include <concepts>
#include <initializer_list>
#include <span>
#include <string_view>

#include "nestrnn/core/tensor.h"

namespace nestrnn {

/// [..., M, K] times [..., K, N] gives [..., M, N]; leading axes broadcast. For weights that are
/// used again and again, `Linear` is faster, since it packs them once.
Tensor matmul(const Tensor& a, const Tensor& b);

/// Sums of products by NumPy's notation, as in `einsum("bhk,bhkv->bhv", {q, memory})`. Operands are
/// contracted from left to right.
Tensor einsum(std::string_view equation, std::span<const Tensor> operands);
inline Tensor einsum(std::string_view equation, std::initializer_list<Tensor> operands) {
  return einsum(equation, std::span(operands.begin(), operands.size()));
}

struct ReduceOptions {
  Axes axes{};             ///< Empty for all of them.
  bool keep_dims = false;  ///< Leaves the reduced axes in place, with size 1.
};

Tensor reduce_sum(const Tensor& x, const ReduceOptions& options = {});
Tensor reduce_mean(const Tensor& x, const ReduceOptions& options = {});

/// NaN wins. An empty axis is an error.
Tensor reduce_max(const Tensor& x, const ReduceOptions& options = {});
Tensor reduce_min(const Tensor& x, const ReduceOptions& options = {});

/// For bool.
Tensor reduce_all(const Tensor& x, const ReduceOptions& options = {});
Tensor reduce_any(const Tensor& x, const ReduceOptions& options = {});

/// Each also takes a bare axis, as in `reduce_sum(x, -1)`, when it is written without `nestrnn::`.
/// These forms stand apart so that each name above still means one function, which can be passed
/// on.
namespace detail::by_argument {
Tensor reduce_sum(const Tensor& x, std::integral auto axis, bool keep_dims = false) {
  return nestrnn::reduce_sum(x, {{static_cast<int64_t>(axis)}, keep_dims});
}
Tensor reduce_mean(const Tensor& x, std::integral auto axis, bool keep_dims = false) {
  return nestrnn::reduce_mean(x, {{static_cast<int64_t>(axis)}, keep_dims});
}
Tensor reduce_max(const Tensor& x, std::integral auto axis, bool keep_dims = false) {
  return nestrnn::reduce_max(x, {{static_cast<int64_t>(axis)}, keep_dims});
}
Tensor reduce_min(const Tensor& x, std::integral auto axis, bool keep_dims = false) {
  return nestrnn::reduce_min(x, {{static_cast<int64_t>(axis)}, keep_dims});
}
Tensor reduce_all(const Tensor& x, std::integral auto axis, bool keep_dims = false) {
  return nestrnn::reduce_all(x, {{static_cast<int64_t>(axis)}, keep_dims});
}
Tensor reduce_any(const Tensor& x, std::integral auto axis, bool keep_dims = false) {
  return nestrnn::reduce_any(x, {{static_cast<int64_t>(axis)}, keep_dims});
}
}  // namespace detail::by_argument

/// The int64 index of the largest element along `axis`: the first of equals, or the first NaN.
Tensor argmax(const Tensor& x, int axis = -1);

struct TopK {
  Tensor values;
  Tensor indices;  ///< int64.
};

/// The `k` largest along the last axis, largest first, in the order in which `argmax` would take
/// them.
TopK top_k(const Tensor& x, int64_t k);

Tensor softmax(const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);

struct LayerNormOptions {
  Tensor scale{};   ///< [N], or undefined for ones.
  Tensor offset{};  ///< [N], or undefined for zeros.
  double epsilon = 1e-5;
};

/// (x - mean) / sqrt(variance + epsilon) * scale + offset, along the last axis of x [..., N].
Tensor layer_norm(const Tensor& x, const LayerNormOptions& options = {});

struct RmsNormOptions {
  Tensor scale{};  ///< [N], or undefined for ones.
  double epsilon = 1e-5;
};

/// x / sqrt(mean(x * x) + epsilon) * scale, along the last axis of x [..., N].
Tensor rms_norm(const Tensor& x, const RmsNormOptions& options = {});

}  // namespace nestrnn
