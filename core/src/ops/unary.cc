#include <array>
#include <cmath>
#include <numbers>

#include "core/internal/backend.h"
#include "core/internal/graph_ops.h"
#include "core/internal/trace.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/activation.h"
#include "nestrnn/core/creation.h"
#include "nestrnn/core/elementwise.h"

namespace nestrnn {

using namespace internal;

namespace {

Tensor unary_gradient(Unary function, const Backward& b) {
  const Tensor& g = b.gradient();
  switch (function.op) {
    case UnaryOp::negative: return -g;
    case UnaryOp::abs: return where(equal(b.in[0], 0), 0, where(less(b.in[0], 0), -g, g));
    case UnaryOp::log: return chain_rule(g, 1 / b.in[0]);
    case UnaryOp::exp: return chain_rule(g, b.out[0]);
    case UnaryOp::sqrt: return chain_rule(g, 0.5 / b.out[0]);
    case UnaryOp::sigmoid: return chain_rule(g, b.out[0] * (1 - b.out[0]));
    case UnaryOp::tanh: return chain_rule(g, 1 - b.out[0] * b.out[0]);
    case UnaryOp::relu: return where(greater(b.out[0], 0), g, 0);
    case UnaryOp::softsign: return chain_rule(g, pow(1 - abs(b.out[0]), 2));
    case UnaryOp::hard_sigmoid: return where(less(abs(b.out[0] - 0.5), 0.5), g * function.slope, 0);
    case UnaryOp::erf:
      return chain_rule(g, exp(-(b.in[0] * b.in[0])) * (2 * std::numbers::inv_sqrtpi));
    case UnaryOp::softplus: return chain_rule(g, sigmoid(b.in[0]));
    case UnaryOp::elu:
      return where(less(b.in[0], 0), chain_rule(g, exp(b.in[0]) * function.slope), g);
    case UnaryOp::floor:
    case UnaryOp::round: return zeros_like(g);
    case UnaryOp::sin: return chain_rule(g, math_function(UnaryOp::cos, b.in[0]));
    case UnaryOp::cos: return chain_rule(g, -math_function(UnaryOp::sin, b.in[0]));
    case UnaryOp::tan: return chain_rule(g, pow(math_function(UnaryOp::cos, b.in[0]), -2));
    case UnaryOp::asin: return chain_rule(g, 1 / sqrt(1 - b.in[0] * b.in[0]));
    case UnaryOp::acos: return chain_rule(g, -1 / sqrt(1 - b.in[0] * b.in[0]));
    case UnaryOp::atan: return chain_rule(g, 1 / (1 + b.in[0] * b.in[0]));
    case UnaryOp::sinh: return chain_rule(g, math_function(UnaryOp::cosh, b.in[0]));
    case UnaryOp::cosh: return chain_rule(g, math_function(UnaryOp::sinh, b.in[0]));
    case UnaryOp::asinh: return chain_rule(g, 1 / sqrt(b.in[0] * b.in[0] + 1));
    case UnaryOp::acosh: return chain_rule(g, 1 / sqrt(b.in[0] * b.in[0] - 1));
    case UnaryOp::atanh: return chain_rule(g, 1 / (1 - b.in[0] * b.in[0]));
    case UnaryOp::swish:  // differentiated as x * sigmoid(x), so never here
    case UnaryOp::linear: break;
  }
  return g;
}

Tensor unary(std::string_view name, Unary function, AllowedTypes allowed, const Tensor& x) {
  check_input(name, x, allowed);
  if (is_traced(x)) [[unlikely]] {
    const bool reads_input = function.op == UnaryOp::abs || function.op == UnaryOp::log ||
                             function.op == UnaryOp::erf || function.op == UnaryOp::softplus ||
                             function.op == UnaryOp::elu || function.op >= UnaryOp::sin;
    return trace_one(broadcasting({
                         .name = name,
                         .run = [=](Inputs in) { return unary(name, function, allowed, in[0]); },
                         .gradient = [=](const Backward& b) { return unary_gradient(function, b); },
                         .keeps = reads_input ? Keeps::inputs : Keeps::outputs,
                         .primitive = primitive::Unary{function},
                         .result = spec_of(x),
                     }),
                     {x});
  }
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
  return unary(name_and_op(kind_).first, as_unary(*this), AllowedTypes::floats, x);
}

Tensor operator-(const Tensor& x) {
  return unary("negative", {UnaryOp::negative}, AllowedTypes::numbers, x);
}
Tensor abs(const Tensor& x) { return unary("abs", {UnaryOp::abs}, AllowedTypes::numbers, x); }
Tensor exp(const Tensor& x) { return unary("exp", {UnaryOp::exp}, AllowedTypes::floats, x); }
Tensor log(const Tensor& x) { return unary("log", {UnaryOp::log}, AllowedTypes::floats, x); }
Tensor sqrt(const Tensor& x) { return unary("sqrt", {UnaryOp::sqrt}, AllowedTypes::floats, x); }

Tensor softplus(const Tensor& x) {
  return unary("softplus", {UnaryOp::softplus}, AllowedTypes::floats, x);
}

Tensor silu(const Tensor& x) {
  check_input("silu", x, AllowedTypes::floats);
  return is_traced(x) && !is_recorded(x) ? x * sigmoid(x)
                                         : unary("silu", {UnaryOp::swish}, AllowedTypes::floats, x);
}

Tensor gelu(const Tensor& x, const GeluOptions& options) {
  check_input("gelu", x, AllowedTypes::floats);
  if (!options.approximate) return x * 0.5 * (1 + erf(x / std::numbers::sqrt2));
  return x * 0.5 * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

Tensor internal::erf(const Tensor& x) {
  return unary("erf", {UnaryOp::erf}, AllowedTypes::floats, x);
}
Tensor internal::elu(const Tensor& x, double alpha) {
  return unary("elu", {UnaryOp::elu, alpha}, AllowedTypes::floats, x);
}

Tensor internal::math_function(UnaryOp op, const Tensor& x) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"floor", "round", "sin", "cos", "tan", "asin", "acos",
                                       "atan", "sinh", "cosh", "asinh", "acosh", "atanh"});
  return unary(kNames.at(static_cast<size_t>(op) - static_cast<size_t>(UnaryOp::floor)), {op},
               AllowedTypes::floats, x);
}

Tensor cast(const Tensor& x, DType dtype) {
  check_input("cast", x);
  if (x.dtype() == dtype) return x;
  if (is_traced(x)) [[unlikely]] {
    return trace_one(
        broadcasting({
            .name = "cast",
            .run = [=](Inputs in) { return cast(in[0], dtype); },
            .gradient = [from = x.dtype()](const Backward& b) { return cast(b.gradient(), from); },
            .primitive = primitive::Cast{},
            .result = TensorSpec(x.shape(), dtype),
        }),
        {x});
  }
  Tensor out = Tensor::empty(x.shape(), dtype, x.device());
  if (out.size() > 0) backend_of(out).copy(x, out);
  return out;
}

}  // namespace nestrnn
