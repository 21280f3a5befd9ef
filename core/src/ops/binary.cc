#include "core/internal/backend.h"
#include "core/internal/graph_ops.h"
#include "core/internal/trace.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/creation.h"
#include "nestrnn/core/elementwise.h"
#include "nestrnn/core/math.h"

namespace nestrnn {

using namespace internal;

namespace {

// Calls `apply` with two tensors of one dtype and device, after converting a number to a scalar
// tensor.
template <class Apply>
Tensor with_tensors(std::string_view name, AllowedTypes allowed, const Operand& a, const Operand& b,
                    const Apply& apply) {
  const Tensor* like = a.tensor() != nullptr ? a.tensor() : b.tensor();
  require(like != nullptr, "{}: expected a tensor on one side at least, got two numbers", name);
  check_input(name, *like, allowed);
  const auto scalar = [&](const Operand& side) {
    return with_context(name,
                        [&] { return full({}, side.number(), like->dtype(), like->device()); });
  };
  if (a.tensor() == nullptr) return apply(scalar(a), *like);
  if (b.tensor() == nullptr) return apply(*like, scalar(b));
  check_same_dtype_and_device(name, *like, *b.tensor());
  return apply(*like, *b.tensor());
}

// The gradient of operand `side`, 0 or 1. In minimum and maximum, a tie goes to the first operand.
Tensor side_gradient(BinaryOp op, const Backward& b, size_t side) {
  const Tensor& g = b.gradient();
  if (op == BinaryOp::add) return g;
  if (op == BinaryOp::subtract) return side == 0 ? g : -g;
  const Tensor& x = b.in[0];
  const Tensor& y = b.in[1];
  if (op == BinaryOp::multiply || op == BinaryOp::scale) return chain_rule(g, b.in[1 - side]);
  if (op == BinaryOp::divide) return chain_rule(g, side == 0 ? 1 / y : -(x / y) / y);
  if (op == BinaryOp::pow && side == 0)
    return chain_rule(g, y * pow(x, where(equal(y, 0), 0, y - 1)));
  if (op == BinaryOp::pow) return chain_rule(g, pow(x, y) * log(where(greater(x, 0), x, 1)));
  if (op == BinaryOp::leak)
    return where(less(x, 0), chain_rule(g, b.in[1 - side]), side == 0 ? g : zeros_like(g));
  const Tensor takes_first = op == BinaryOp::minimum ? less_equal(x, y) : greater_equal(x, y);
  return side == 0 ? where(takes_first, g, 0) : where(takes_first, 0, g);
}

Tensor binary(std::string_view name, BinaryOp op, AllowedTypes allowed, const Operand& left,
              const Operand& right);

Tensor traced_binary(std::string_view name, BinaryOp op, AllowedTypes allowed, const Tensor& x,
                     const Tensor& y) {
  Op traced = broadcasting({
      .name = name,
      .run = [=](Inputs in) { return binary(name, op, allowed, in[0], in[1]); },
      .primitive = primitive::Binary{op},
      .result = TensorSpec(broadcast_shapes(name, x.shape(), y.shape()),
                           is_comparison(op) ? DType::boolean : x.dtype()),
  });
  if (op != BinaryOp::mod) {
    traced.gradient = [op](const Backward& b) {
      return Results{b.wants(0) ? side_gradient(op, b, 0) : Tensor(),
                     b.wants(1) ? side_gradient(op, b, 1) : Tensor()};
    };
  }
  if (op != BinaryOp::add && op != BinaryOp::subtract) traced.keeps = Keeps::inputs;
  return trace_one(traced, {x, y});
}

Tensor traced_where(const Tensor& condition, const Tensor& x, const Tensor& y, const Shape& shape) {
  const auto gradient = [](const Backward& b) {
    return Results{Tensor(), b.wants(1) ? where(b.in[0], b.gradient(), 0) : Tensor(),
                   b.wants(2) ? where(b.in[0], 0, b.gradient()) : Tensor()};
  };
  return trace_one(broadcasting({
                       .name = "where",
                       .run = [](Inputs in) { return where(in[0], in[1], in[2]); },
                       .gradient = gradient,
                       .keeps = Keeps::inputs,
                       .primitive = primitive::Select{},
                       .result = TensorSpec(shape, x.dtype()),
                   }),
                   {condition, x, y});
}

Tensor binary(std::string_view name, BinaryOp op, AllowedTypes allowed, const Operand& left,
              const Operand& right) {
  return with_tensors(name, allowed, left, right, [&](const Tensor& a, const Tensor& b) {
    if (is_traced(a) || is_traced(b)) return traced_binary(name, op, allowed, a, b);
    const DType dtype = is_comparison(op) ? DType::boolean : a.dtype();
    Tensor out =
        a.shape() == b.shape()
            ? Tensor::empty(a.shape(), dtype, a.device())
            : Tensor::empty(broadcast_shapes(name, a.shape(), b.shape()), dtype, a.device());
    if (out.size() == 0) return out;
    if ((op == BinaryOp::divide || op == BinaryOp::mod) && is_integer(dtype)) {
      const bool by_zero = right.tensor() != nullptr ? reduce_any(equal(b, 0)).item<bool>()
                                                     : right.number().real() == 0;
      require(!by_zero, "{}: an integer is divided by zero", name);
    }
    backend_of(out).binary(op, a, b, out);
    return out;
  });
}

}  // namespace

Tensor internal::chain_rule(const Tensor& gradient, const Tensor& slope) {
  return binary("multiply", BinaryOp::scale, AllowedTypes::floats, gradient, slope);
}

Tensor internal::leaky_relu(const Tensor& x, const Tensor& slope) {
  return binary("leaky_relu", BinaryOp::leak, AllowedTypes::numbers, x, slope);
}

Tensor internal::bitwise_and(const Tensor& a, const Tensor& b) {
  require(a.defined() && is_integer(a.dtype()), "bitwise_and: expected int32 or int64, got {}", a);
  return binary("bitwise_and", BinaryOp::bit_and, AllowedTypes::numbers, a, b);
}

Tensor operator+(const Operand& a, const Operand& b) {
  return binary("add", BinaryOp::add, AllowedTypes::numbers, a, b);
}
Tensor operator-(const Operand& a, const Operand& b) {
  return binary("subtract", BinaryOp::subtract, AllowedTypes::numbers, a, b);
}
Tensor operator*(const Operand& a, const Operand& b) {
  return binary("multiply", BinaryOp::multiply, AllowedTypes::numbers, a, b);
}
Tensor operator/(const Operand& a, const Operand& b) {
  return binary("divide", BinaryOp::divide, AllowedTypes::numbers, a, b);
}
Tensor mod(const Operand& a, const Operand& b) {
  return binary("mod", BinaryOp::mod, AllowedTypes::numbers, a, b);
}
Tensor pow(const Operand& base, const Operand& exponent) {
  return binary("pow", BinaryOp::pow, AllowedTypes::floats, base, exponent);
}
Tensor minimum(const Operand& a, const Operand& b) {
  return binary("minimum", BinaryOp::minimum, AllowedTypes::numbers, a, b);
}
Tensor maximum(const Operand& a, const Operand& b) {
  return binary("maximum", BinaryOp::maximum, AllowedTypes::numbers, a, b);
}
Tensor clip(const Tensor& x, const Operand& low, const Operand& high) {
  return with_context("clip", [&] { return minimum(maximum(x, low), high); });
}

Tensor equal(const Operand& a, const Operand& b) {
  return binary("equal", BinaryOp::equal, AllowedTypes::numbers_or_booleans, a, b);
}
Tensor not_equal(const Operand& a, const Operand& b) {
  return binary("not_equal", BinaryOp::not_equal, AllowedTypes::numbers_or_booleans, a, b);
}
Tensor less(const Operand& a, const Operand& b) {
  return binary("less", BinaryOp::less, AllowedTypes::numbers, a, b);
}
Tensor less_equal(const Operand& a, const Operand& b) {
  return binary("less_equal", BinaryOp::less_equal, AllowedTypes::numbers, a, b);
}
Tensor greater(const Operand& a, const Operand& b) {
  return binary("greater", BinaryOp::less, AllowedTypes::numbers, b, a);
}
Tensor greater_equal(const Operand& a, const Operand& b) {
  return binary("greater_equal", BinaryOp::less_equal, AllowedTypes::numbers, b, a);
}

Tensor logical_and(const Operand& a, const Operand& b) {
  return binary("logical_and", BinaryOp::minimum, AllowedTypes::booleans, a, b);
}
Tensor logical_or(const Operand& a, const Operand& b) {
  return binary("logical_or", BinaryOp::maximum, AllowedTypes::booleans, a, b);
}
Tensor logical_not(const Tensor& x) {
  return binary("logical_not", BinaryOp::equal, AllowedTypes::booleans, x, false);
}

Tensor where(const Tensor& condition, const Operand& x, const Operand& y) {
  check_input("where", condition, AllowedTypes::booleans);
  return with_tensors("where", AllowedTypes::anything, x, y, [&](const Tensor& a, const Tensor& b) {
    check_same_device("where", condition, a);
    const Shape values = broadcast_shapes("where", a.shape(), b.shape());
    const Shape shape = broadcast_shapes("where", condition.shape(), values);
    if (is_traced(condition) || is_traced(a) || is_traced(b))
      return traced_where(condition, a, b, shape);
    Tensor out = Tensor::empty(shape, a.dtype(), a.device());
    if (out.size() > 0) backend_of(out).select(condition, a, b, out);
    return out;
  });
}

}  // namespace nestrnn
