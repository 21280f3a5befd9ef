#pragma once

#include <cstdint>

#include "nestrnn/core/tensor.h"

namespace nestrnn {

/// An activation function as a value, to give to a cell or to call.
class Activation {
 public:
  /// Fingerprints of models hold these numbers, so a new kind goes last.
  enum class Kind : uint8_t { linear, sigmoid, tanh, relu, softsign, hard_sigmoid };

  static constexpr Activation linear() { return {Kind::linear, 0}; }
  static constexpr Activation sigmoid() { return {Kind::sigmoid, 0}; }
  static constexpr Activation tanh() { return {Kind::tanh, 0}; }
  static constexpr Activation relu() { return {Kind::relu, 0}; }
  static constexpr Activation softsign() { return {Kind::softsign, 0}; }

  /// clip(slope * x + 0.5, 0, 1). The slope is 0.2 in Keras 2 and ONNX, and 1/6 in Keras 3.
  static constexpr Activation hard_sigmoid(double slope = 0.2) {
    return {Kind::hard_sigmoid, slope};
  }

  constexpr Kind kind() const { return kind_; }
  constexpr double slope() const { return slope_; }
  constexpr bool operator==(const Activation&) const = default;

  /// Applies the function to each element of a float32 or float64 tensor.
  Tensor operator()(const Tensor& x) const;

 private:
  constexpr Activation(Kind kind, double slope) : kind_(kind), slope_(slope) {}

  Kind kind_;
  double slope_;
};

inline Tensor sigmoid(const Tensor& x) { return Activation::sigmoid()(x); }
inline Tensor tanh(const Tensor& x) { return Activation::tanh()(x); }
inline Tensor relu(const Tensor& x) { return Activation::relu()(x); }

/// log(1 + exp(x)), which doesn't overflow.
Tensor softplus(const Tensor& x);

/// x * sigmoid(x), also known as swish.
Tensor silu(const Tensor& x);

struct GeluOptions {
  bool approximate = false;  ///< With tanh in the place of the error function.
};

/// x times the standard normal distribution function of x.
Tensor gelu(const Tensor& x, const GeluOptions& options = {});

}  // namespace nestrnn
