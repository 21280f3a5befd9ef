#pragma once

#include <cstdint>

#include "nestrnn/core/tensor.h"

namespace nestrnn {

/// An activation function as a value, to give to a cell or to call.
class Activation {
 public:
  /// The function that an activation computes. Model fingerprints store these numbers, so a new
  /// kind goes last.
  enum class Kind : uint8_t {
    linear,        ///< The identity.
    sigmoid,       ///< The logistic function.
    tanh,          ///< The hyperbolic tangent.
    relu,          ///< The rectified linear unit.
    softsign,      ///< x / (1 + |x|).
    hard_sigmoid,  ///< A piecewise linear sigmoid.
  };

  /// The identity: x.
  static constexpr Activation linear() { return {Kind::linear, 0}; }

  /// 1 / (1 + exp(-x)).
  static constexpr Activation sigmoid() { return {Kind::sigmoid, 0}; }

  /// The hyperbolic tangent.
  static constexpr Activation tanh() { return {Kind::tanh, 0}; }

  /// max(x, 0).
  static constexpr Activation relu() { return {Kind::relu, 0}; }

  /// x / (1 + |x|).
  static constexpr Activation softsign() { return {Kind::softsign, 0}; }

  /// clip(slope * x + 0.5, 0, 1). The slope is 0.2 in Keras 2 and ONNX, and 1/6 in Keras 3.
  static constexpr Activation hard_sigmoid(double slope = 0.2) {
    return {Kind::hard_sigmoid, slope};
  }

  /// Which function this is.
  constexpr Kind kind() const { return kind_; }

  /// The slope of `hard_sigmoid`; 0 for the other kinds.
  constexpr double slope() const { return slope_; }

  /// Whether the kinds and the slopes are equal.
  constexpr bool operator==(const Activation&) const = default;

  /// Applies the function to each element of a float32 or float64 tensor.
  Tensor operator()(const Tensor& x) const;

 private:
  constexpr Activation(Kind kind, double slope) : kind_(kind), slope_(slope) {}

  Kind kind_;
  double slope_;
};

/// 1 / (1 + exp(-x)), elementwise, for float32 and float64.
inline Tensor sigmoid(const Tensor& x) { return Activation::sigmoid()(x); }

/// The hyperbolic tangent, elementwise, for float32 and float64.
inline Tensor tanh(const Tensor& x) { return Activation::tanh()(x); }

/// max(x, 0), elementwise, for float32 and float64.
inline Tensor relu(const Tensor& x) { return Activation::relu()(x); }

/// log(1 + exp(x)), computed without overflow.
Tensor softplus(const Tensor& x);

/// x * sigmoid(x), also known as swish.
Tensor silu(const Tensor& x);

/// Options of `gelu`.
struct GeluOptions {
  bool approximate = false;  ///< Uses the tanh approximation instead of the error function.
};

/// x times the standard normal distribution function of x.
Tensor gelu(const Tensor& x, const GeluOptions& options = {});

}  // namespace nestrnn
