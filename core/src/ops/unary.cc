#include "core/internal/backend.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/activation.h"
#include "nestrnn/core/elementwise.h"

namespace nestrnn {

using namespace internal;

namespace {

Tensor unary(std::string_view name, Unary function, Takes takes, const Tensor& x) {
  check_input(name, x, takes);
  Tensor out = Tensor::empty(x.shape(), x.dtype(), x.device());
  if (out.size() > 0) backend_of(out).unary(function, x, out);
  return out;
}

std::pair<std::string_view, UnaryOp> name_and_op(Activation::Kind kind) {
  switch (kind) {
    case Activation::Kind::sigmoid: return {"sigmoid", UnaryOp::sigmoid};
    case Activation::Kind::tanh: return {"tanh", UnaryOp::tanh};
    case Activation::Kind::relu: return {"relu", UnaryOp::relu};
    case Activation::Kind::softsign: return {"softsign", UnaryOp::softsign};
    case Activation::Kind::hard_sigmoid: return {"hard_sigmoid", UnaryOp::hard_sigmoid};
    case Activation::Kind::linear: break;
  }
  return {"linear", UnaryOp::linear};
}

}  // namespace

Unary internal::as_unary(Activation activation) {
  return {name_and_op(activation.kind()).second, activation.slope()};
}

Tensor Activation::operator()(const Tensor& x) const {
  return unary(name_and_op(kind_).first, as_unary(*this), Takes::floats, x);
}

Tensor operator-(const Tensor& x) {
  return unary("negative", {UnaryOp::negative}, Takes::numbers, x);
}
Tensor abs(const Tensor& x) { return unary("abs", {UnaryOp::abs}, Takes::numbers, x); }
Tensor exp(const Tensor& x) { return unary("exp", {UnaryOp::exp}, Takes::floats, x); }
Tensor log(const Tensor& x) { return unary("log", {UnaryOp::log}, Takes::floats, x); }
Tensor sqrt(const Tensor& x) { return unary("sqrt", {UnaryOp::sqrt}, Takes::floats, x); }

Tensor cast(const Tensor& x, DType dtype) {
  check_input("cast", x);
  if (x.dtype() == dtype) return x;
  Tensor out = Tensor::empty(x.shape(), dtype, x.device());
  if (out.size() > 0) backend_of(out).copy(x, out);
  return out;
}

}  // namespace nestrnn
