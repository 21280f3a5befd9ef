#include "core/internal/backend.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/creation.h"
#include "nestrnn/core/elementwise.h"
#include "nestrnn/core/math.h"

namespace nestrnn {

using namespace internal;

namespace {

// Calls `apply` with two tensors of one dtype and device, having made a number into a scalar.
template <class Apply>
Tensor with_tensors(std::string_view name, Takes takes, const Operand& a, const Operand& b,
                    const Apply& apply) {
  const Tensor* like = a.tensor() != nullptr ? a.tensor() : b.tensor();
  require(like != nullptr, "{}: expected a tensor on one side at least, got two numbers", name);
  check_input(name, *like, takes);
  const auto scalar = [&](const Operand& side) {
    return with_context(name,
                        [&] { return full({}, side.number(), like->dtype(), like->device()); });
  };
  if (a.tensor() == nullptr) return apply(scalar(a), *like);
  if (b.tensor() == nullptr) return apply(*like, scalar(b));
  check_same_kind(name, *like, *b.tensor());
  return apply(*like, *b.tensor());
}

Tensor binary(std::string_view name, BinaryOp op, Takes takes, const Operand& left,
              const Operand& right) {
  return with_tensors(name, takes, left, right, [&](const Tensor& a, const Tensor& b) {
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

Tensor operator+(const Operand& a, const Operand& b) {
  return binary("add", BinaryOp::add, Takes::numbers, a, b);
}
Tensor operator-(const Operand& a, const Operand& b) {
  return binary("subtract", BinaryOp::subtract, Takes::numbers, a, b);
}
Tensor operator*(const Operand& a, const Operand& b) {
  return binary("multiply", BinaryOp::multiply, Takes::numbers, a, b);
}
Tensor operator/(const Operand& a, const Operand& b) {
  return binary("divide", BinaryOp::divide, Takes::numbers, a, b);
}
Tensor mod(const Operand& a, const Operand& b) {
  return binary("mod", BinaryOp::mod, Takes::numbers, a, b);
}
Tensor pow(const Operand& base, const Operand& exponent) {
  return binary("pow", BinaryOp::pow, Takes::floats, base, exponent);
}
Tensor minimum(const Operand& a, const Operand& b) {
  return binary("minimum", BinaryOp::minimum, Takes::numbers, a, b);
}
Tensor maximum(const Operand& a, const Operand& b) {
  return binary("maximum", BinaryOp::maximum, Takes::numbers, a, b);
}
Tensor clip(const Tensor& x, const Operand& low, const Operand& high) {
  return with_context("clip", [&] { return minimum(maximum(x, low), high); });
}

Tensor equal(const Operand& a, const Operand& b) {
  return binary("equal", BinaryOp::equal, Takes::numbers_or_booleans, a, b);
}
Tensor not_equal(const Operand& a, const Operand& b) {
  return binary("not_equal", BinaryOp::not_equal, Takes::numbers_or_booleans, a, b);
}
Tensor less(const Operand& a, const Operand& b) {
  return binary("less", BinaryOp::less, Takes::numbers, a, b);
}
Tensor less_equal(const Operand& a, const Operand& b) {
  return binary("less_equal", BinaryOp::less_equal, Takes::numbers, a, b);
}
Tensor greater(const Operand& a, const Operand& b) {
  return binary("greater", BinaryOp::less, Takes::numbers, b, a);
}
Tensor greater_equal(const Operand& a, const Operand& b) {
  return binary("greater_equal", BinaryOp::less_equal, Takes::numbers, b, a);
}

Tensor logical_and(const Operand& a, const Operand& b) {
  return binary("logical_and", BinaryOp::minimum, Takes::booleans, a, b);
}
Tensor logical_or(const Operand& a, const Operand& b) {
  return binary("logical_or", BinaryOp::maximum, Takes::booleans, a, b);
}
Tensor logical_not(const Tensor& x) {
  return binary("logical_not", BinaryOp::equal, Takes::booleans, x, false);
}

Tensor where(const Tensor& condition, const Operand& x, const Operand& y) {
  check_input("where", condition, Takes::booleans);
  return with_tensors("where", Takes::anything, x, y, [&](const Tensor& a, const Tensor& b) {
    check_same_device("where", condition, a);
    const Shape values = broadcast_shapes("where", a.shape(), b.shape());
    const Shape shape = broadcast_shapes("where", condition.shape(), values);
    Tensor out = Tensor::empty(shape, a.dtype(), a.device());
    if (out.size() > 0) backend_of(out).select(condition, a, b, out);
    return out;
  });
}

}  // namespace nestrnn
