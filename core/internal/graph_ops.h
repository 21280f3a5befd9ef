// Ops that imported graphs need, and that are not public.
#pragma once

#include <optional>
#include <string_view>

#include "core/internal/functions.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

Tensor erf(const Tensor& x);
Tensor elu(const Tensor& x, double alpha);

/// For floats, and the ops from `floor` on: rounding, and the trigonometric and hyperbolic ones.
Tensor math_function(UnaryOp op, const Tensor& x);

/// The number of operands in an `einsum` equation. Throws if the equation is not valid.
size_t count_einsum_operands(std::string_view equation);

/// For int32 and int64.
Tensor bitwise_and(const Tensor& a, const Tensor& b);

/// x * slope where x is negative, and x elsewhere.
Tensor leaky_relu(const Tensor& x, const Tensor& slope);

/// `x`, seen as flat blocks of updates.size() / indices.size() elements, with block i of `updates`
/// written over block `indices[i]`, or combined with it, in order. The indices are int64 [n]. It
/// writes in place where nothing else holds x. It has no gradient.
Tensor scatter(Tensor x, const Tensor& indices, const Tensor& updates,
               std::optional<BinaryOp> reduction);

}  // namespace nestrnn::internal
