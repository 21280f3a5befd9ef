// Ops along time. Running in chunks, each continuing from the last, gives bit for bit the result of
// one call.
#pragma once

#include <cstdint>

#include "nestrnn/core/tensor.h"

namespace nestrnn {

/// The inclusive running sums along `axis`. It adds one element at a time, in x's dtype.
Tensor cumsum(const Tensor& x, int axis);

/// Options of `linear_recurrence`.
struct LinearRecurrenceOptions {
  int axis = 0;      ///< The time axis of b.
  Tensor initial{};  ///< The h before the first step, or undefined for zeros. It broadcasts.
};

/// h[t] = a[t] * h[t - 1] + b[t], for each t along an axis of b. `a` broadcasts to the shape of b.
Tensor linear_recurrence(const Tensor& a, const Tensor& b,
                         const LinearRecurrenceOptions& options = {});

/// Options of `causal_conv1d`.
struct CausalConv1dOptions {
  Tensor bias{};         ///< [outputs], or undefined.
  Tensor past{};         ///< The previous chunk's `past`, or undefined for zeros.
  int64_t dilation = 1;  ///< The number of steps between taps.
};

/// The result of `causal_conv1d`.
struct CausalConv1dResult {
  Tensor output;  ///< [..., T, outputs].
  Tensor past;    ///< [..., (K - 1) * dilation, C]: the inputs that the next chunk needs.
};

/// A convolution over the steps of x [..., T, C], in which the last of the K taps reads the current
/// step. `weight` is [outputs, C / groups, K], as in PyTorch's Conv1d: [C, 1, K] is depthwise.
CausalConv1dResult causal_conv1d(const Tensor& x, const Tensor& weight,
                                 const CausalConv1dOptions& options = {});

}  // namespace nestrnn
