// Ops that combine elements along axes. A negative axis counts from the end.
#pragma once

#include <concepts>
#include <initializer_list>
#include <span>
#include <string_view>

#include "nestrnn/core/tensor.h"

namespace nestrnn {

/// Matrix product: [..., M, K] times [..., K, N] gives [..., M, N]; leading axes broadcast. For
/// weights that are reused, `Linear` is faster, since it packs them once.
Tensor matmul(const Tensor& a, const Tensor& b);

/// Sums of products by NumPy's notation, as in `einsum("bhk,bhkv->bhv", {q, memory})`. Operands are
/// contracted from left to right.
Tensor einsum(std::string_view equation, std::span<const Tensor> operands);

/// `einsum` of a braced list of operands.
inline Tensor einsum(std::string_view equation, std::initializer_list<Tensor> operands) {
  return einsum(equation, std::span(operands.begin(), operands.size()));
}

/// Options of `reduce_sum` and the other reductions.
struct ReduceOptions {
  Axes axes{};             ///< The axes to reduce; empty means all.
  bool keep_dims = false;  ///< Keeps each reduced axis, with size 1.
};

/// The sum over the chosen axes. Each reduction also takes a single axis, as in
/// `reduce_sum(x, -1)`, when it is called without `nestrnn::`.
Tensor reduce_sum(const Tensor& x, const ReduceOptions& options = {});

/// The mean over the chosen axes, for float32 and float64.
Tensor reduce_mean(const Tensor& x, const ReduceOptions& options = {});

/// The maximum over the chosen axes. NaN propagates, and an empty axis is an error.
Tensor reduce_max(const Tensor& x, const ReduceOptions& options = {});

/// The minimum over the chosen axes. NaN propagates, and an empty axis is an error.
Tensor reduce_min(const Tensor& x, const ReduceOptions& options = {});

/// The logical AND of a bool tensor over the chosen axes; true for an empty axis.
Tensor reduce_all(const Tensor& x, const ReduceOptions& options = {});

/// The logical OR of a bool tensor over the chosen axes; false for an empty axis.
Tensor reduce_any(const Tensor& x, const ReduceOptions& options = {});

/// The single-axis overloads, which only argument-dependent lookup finds. Each name above therefore
/// still means one function, and can be passed as a value.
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

/// The int64 index of the largest element along `axis`. Ties go to the first index, and NaN counts
/// as the largest.
Tensor argmax(const Tensor& x, int axis = -1);

/// The result of `top_k`.
struct TopK {
  Tensor values;   ///< [..., k], largest first.
  Tensor indices;  ///< int64 [..., k]: the index of each value along the last axis.
};

/// The `k` largest elements along the last axis, largest first. Ties and NaN rank as in `argmax`.
TopK top_k(const Tensor& x, int64_t k);

/// exp(x) / sum(exp(x)) along `axis`, computed without overflow.
Tensor softmax(const Tensor& x, int axis = -1);

/// log(softmax(x)) along `axis`, computed without overflow or underflow.
Tensor log_softmax(const Tensor& x, int axis = -1);

/// Options of `layer_norm`.
struct LayerNormOptions {
  Tensor scale{};         ///< [N], or undefined for ones.
  Tensor offset{};        ///< [N], or undefined for zeros.
  double epsilon = 1e-5;  ///< Added to the variance; 0 or more.
};

/// (x - mean) / sqrt(variance + epsilon) * scale + offset, along the last axis of x [..., N].
Tensor layer_norm(const Tensor& x, const LayerNormOptions& options = {});

/// Options of `rms_norm`.
struct RmsNormOptions {
  Tensor scale{};         ///< [N], or undefined for ones.
  double epsilon = 1e-5;  ///< Added to the mean square; 0 or more.
};

/// x / sqrt(mean(x * x) + epsilon) * scale, along the last axis of x [..., N].
Tensor rms_norm(const Tensor& x, const RmsNormOptions& options = {});

}  // namespace nestrnn
