// What each elementwise op and reduction means, as a function of scalars. The GPU uses these for
// all dtypes, and the CPU for all but float32, whose vector forms are in
// core/src/cpu/functions-inl.h.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define NESTRNN_ANY_DEVICE __host__ __device__
#else
#define NESTRNN_ANY_DEVICE
#endif

namespace nestrnn::internal {

enum class UnaryOp : uint8_t {
  // For floats and integers.
  negative,
  abs,
  // For floats alone.
  linear,
  exp,
  log,
  sqrt,
  sigmoid,
  tanh,
  relu,
  softsign,
  erf,
  softplus,
  elu,
  swish,
  hard_sigmoid,
  floor,
  round,  // ties go to the even integer
  sin,
  cos,
  // The rare ones, which have no vector form.
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  asinh,
  acosh,
  atanh,
};

struct Unary {
  UnaryOp op = UnaryOp::linear;
  double slope = 0;
};

enum class BinaryOp : uint8_t {
  add,
  subtract,
  multiply,
  scale,  // multiply, but 0 wherever the first operand is 0
  divide,
  mod,
  pow,
  bit_and,  // for integers
  leak,     // leaky ReLU: a * b where a is negative, else a
  minimum,  // on bool: and
  maximum,  // on bool: or
  // The comparisons, whose results are bool.
  equal,
  not_equal,
  less,
  less_equal,
};

enum class ReduceOp : uint8_t { sum, min, max, argmax };

NESTRNN_ANY_DEVICE constexpr bool is_comparison(BinaryOp op) { return op >= BinaryOp::equal; }

template <class T>
NESTRNN_ANY_DEVICE bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

/// Signed overflow is undefined, so integers add and multiply as unsigned ones.
template <class T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T, uint64_t>;

/// Floats add up in float64, so that long sums lose nothing that float32 could show.
template <class T>
using Sum = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <class T>
NESTRNN_ANY_DEVICE T apply(Unary function, T x) {
  if constexpr (std::is_integral_v<T>) {
    const bool flips = function.op == UnaryOp::negative || x < 0;
    return flips ? static_cast<T>(0 - static_cast<uint64_t>(x)) : x;
  } else {
    switch (function.op) {
      case UnaryOp::negative: return -x;
      case UnaryOp::abs: return std::fabs(x);
      case UnaryOp::linear: return x;
      case UnaryOp::exp: return std::exp(x);
      case UnaryOp::log: return std::log(x);
      case UnaryOp::sqrt: return std::sqrt(x);
      case UnaryOp::sigmoid: return 1 / (1 + std::exp(-x));
      case UnaryOp::tanh: return std::tanh(x);
      case UnaryOp::relu: return x < 0 ? 0 : x;
      case UnaryOp::softsign: return x / (1 + std::fabs(x));
      case UnaryOp::erf: return std::erf(x);
      case UnaryOp::softplus: return (x < 0 ? 0 : x) + std::log1p(std::exp(-std::fabs(x)));
      case UnaryOp::elu: return x < 0 ? static_cast<T>(function.slope) * std::expm1(x) : x;
      case UnaryOp::swish: return x * (1 / (1 + std::exp(-x)));
      case UnaryOp::floor: return std::floor(x);
      case UnaryOp::round: return std::rint(x);
      case UnaryOp::sin: return std::sin(x);
      case UnaryOp::cos: return std::cos(x);
      case UnaryOp::tan: return std::tan(x);
      case UnaryOp::asin: return std::asin(x);
      case UnaryOp::acos: return std::acos(x);
      case UnaryOp::atan: return std::atan(x);
      case UnaryOp::sinh: return std::sinh(x);
      case UnaryOp::cosh: return std::cosh(x);
      case UnaryOp::asinh: return std::asinh(x);
      case UnaryOp::acosh: return std::acosh(x);
      case UnaryOp::atanh: return std::atanh(x);
      case UnaryOp::hard_sigmoid: break;
    }
    const T line = static_cast<T>(function.slope) * x + static_cast<T>(0.5);
    if (line > 1) return 1;
    return line < 0 ? 0 : line;
  }
}

template <class T>
NESTRNN_ANY_DEVICE T quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    // Dividing by 0, or the lowest integer by -1, would trap.
    if (b == 0) return 0;
    if (b == static_cast<T>(-1)) return static_cast<T>(0 - static_cast<uint64_t>(a));
  }
  return static_cast<T>(a / b);
}

template <class T>
NESTRNN_ANY_DEVICE T floor_mod(T a, T b) {
  T rest = 0;
  if constexpr (std::is_floating_point_v<T>) {
    rest = std::fmod(a, b);
  } else if (b != 0 && b != static_cast<T>(-1)) {
    rest = static_cast<T>(a % b);
  }
  return rest != 0 && (rest < 0) != (b < 0) ? static_cast<T>(rest + b) : rest;
}

/// For every op but the comparisons.
template <class T>
NESTRNN_ANY_DEVICE T combine(BinaryOp op, T a, T b) {
  if (op == BinaryOp::minimum) return a < b || is_nan(a) ? a : b;
  if (op == BinaryOp::maximum) return a > b || is_nan(a) ? a : b;
  if constexpr (!std::is_same_v<T, bool>) {
    using W = Wrapping<T>;
    if (op == BinaryOp::add) return static_cast<T>(static_cast<W>(a) + static_cast<W>(b));
    if (op == BinaryOp::subtract) return static_cast<T>(static_cast<W>(a) - static_cast<W>(b));
    if (op == BinaryOp::scale && a == 0) return 0;
    if (op == BinaryOp::leak && !(a < 0)) return a;
    if (op == BinaryOp::multiply || op == BinaryOp::scale || op == BinaryOp::leak)
      return static_cast<T>(static_cast<W>(a) * static_cast<W>(b));
    if (op == BinaryOp::divide) return quotient(a, b);
    if (op == BinaryOp::mod) return floor_mod(a, b);
    if constexpr (std::is_integral_v<T>) {
      if (op == BinaryOp::bit_and) return a & b;
    }
  }
  if constexpr (std::is_floating_point_v<T>) return std::pow(a, b);
  return a;
}

template <class T>
NESTRNN_ANY_DEVICE bool compare(BinaryOp op, T a, T b) {
  if (op == BinaryOp::equal) return a == b;
  if (op == BinaryOp::not_equal) return a != b;
  return op == BinaryOp::less ? a < b : a <= b;
}

/// Whether `candidate` replaces an earlier `best` in argmax.
template <class T>
NESTRNN_ANY_DEVICE bool beats(T candidate, T best) {
  return candidate > best || (is_nan(candidate) && !is_nan(best));
}

/// The order of top_k: by `beats`, and then by index.
template <class T>
NESTRNN_ANY_DEVICE bool ranks_before(T a, int64_t a_index, T b, int64_t b_index) {
  return beats(a, b) || (!beats(b, a) && a_index < b_index);
}

/// A cast that is defined for every value: floats saturate as integers, and NaN becomes 0.
template <class To, class From>
NESTRNN_ANY_DEVICE To convert(From x) {
  if constexpr (std::is_same_v<To, bool>) {
    return x != 0;
  } else {
    if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
      constexpr size_t bits = 8 * sizeof(To) - (std::is_signed_v<To> ? 1 : 0);
      constexpr auto highest = static_cast<To>(~uint64_t{0} >> (64 - bits));
      constexpr auto lowest = static_cast<To>(~highest);
      if (is_nan(x)) return 0;
      if (x <= static_cast<From>(lowest)) return lowest;
      if (x >= static_cast<From>(uint64_t{1} << bits)) return highest;
    }
    return static_cast<To>(x);
  }
}

}  // namespace nestrnn::internal
