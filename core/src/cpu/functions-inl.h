// The vector form of each elementwise op of functions.h. Eager ops and fused maps both use these,
// so their results match. Highway includes this once for each instruction set.
#if defined(NESTRNN_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NESTRNN_FUNCTIONS_INL_H
#undef NESTRNN_FUNCTIONS_INL_H
#else
#define NESTRNN_FUNCTIONS_INL_H
#endif

#include "core/src/cpu/special_functions-inl.h"
#include "core/src/cpu/trigonometry-inl.h"
#include "core/src/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {

struct Negative {
  HWY_INLINE Vec operator()(Vec x) const { return hn::Neg(x); }
};

struct Abs {
  HWY_INLINE Vec operator()(Vec x) const { return hn::Abs(x); }
};

struct SquareRoot {
  HWY_INLINE Vec operator()(Vec x) const { return hn::Sqrt(x); }
};

struct Swish {
  HWY_INLINE Vec operator()(Vec x) const { return hn::Mul(x, Sigmoid{}(x)); }
};

struct Floor {
  HWY_INLINE Vec operator()(Vec x) const { return hn::Floor(x); }
};

struct Round {
  HWY_INLINE Vec operator()(Vec x) const { return hn::Round(x); }
};

/// Calls `pass(function)` with the vector form of any unary op.
template <class Pass>
HWY_INLINE void with_unary(Unary function, const Pass& pass) {
  switch (function.op) {
    case UnaryOp::negative: return pass(Negative{});
    case UnaryOp::abs: return pass(Abs{});
    case UnaryOp::exp: return pass(Exp{});
    case UnaryOp::log: return pass(Log{});
    case UnaryOp::sqrt: return pass(SquareRoot{});
    case UnaryOp::erf: return pass(Erf{});
    case UnaryOp::softplus: return pass(Softplus{});
    case UnaryOp::elu: return pass(Elu{static_cast<float>(function.slope)});
    case UnaryOp::swish: return pass(Swish{});
    case UnaryOp::floor: return pass(Floor{});
    case UnaryOp::round: return pass(Round{});
    case UnaryOp::sin: return pass(Sin{});
    case UnaryOp::cos: return pass(Cos{});
    case UnaryOp::tan:
    case UnaryOp::asin:
    case UnaryOp::acos:
    case UnaryOp::atan:
    case UnaryOp::sinh:
    case UnaryOp::cosh:
    case UnaryOp::asinh:
    case UnaryOp::acosh:
    case UnaryOp::atanh: return pass(EachLane{function.op});
    default: with_activation(function, pass);
  }
}

template <BinaryOp kOp>
struct Arithmetic {
  HWY_INLINE Vec operator()(Vec a, Vec b) const {
    if constexpr (kOp == BinaryOp::add) return hn::Add(a, b);
    if constexpr (kOp == BinaryOp::subtract) return hn::Sub(a, b);
    if constexpr (kOp == BinaryOp::multiply) return hn::Mul(a, b);
    if constexpr (kOp == BinaryOp::scale)
      return hn::IfThenZeroElse(hn::Eq(a, splat(0)), hn::Mul(a, b));
    if constexpr (kOp == BinaryOp::leak)
      return hn::IfThenElse(hn::Lt(a, splat(0)), hn::Mul(a, b), a);
    if constexpr (kOp == BinaryOp::minimum)
      return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
    if constexpr (kOp == BinaryOp::maximum)
      return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
    return hn::Div(a, b);
  }
};

/// Calls `pass(function)` with the vector form of a binary op, which is not mod or a comparison.
template <class Pass>
HWY_INLINE void with_arithmetic(BinaryOp op, const Pass& pass) {
  switch (op) {
    case BinaryOp::add: return pass(Arithmetic<BinaryOp::add>{});
    case BinaryOp::subtract: return pass(Arithmetic<BinaryOp::subtract>{});
    case BinaryOp::multiply: return pass(Arithmetic<BinaryOp::multiply>{});
    case BinaryOp::scale: return pass(Arithmetic<BinaryOp::scale>{});
    case BinaryOp::divide: return pass(Arithmetic<BinaryOp::divide>{});
    case BinaryOp::leak: return pass(Arithmetic<BinaryOp::leak>{});
    case BinaryOp::minimum: return pass(Arithmetic<BinaryOp::minimum>{});
    case BinaryOp::maximum: return pass(Arithmetic<BinaryOp::maximum>{});
    default: return pass(Pow{});
  }
}

}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
