// Layers with no state. Call one inside a cell of your own, or use it as a cell in a stack. Both
// are immutable, cheap to copy and safe to share.
#pragma once

#include <memory>

#include "nestrnn/core/precision.h"
#include "nestrnn/rnn/cell.h"

namespace nestrnn {

namespace internal {
class PackedLinear;
}

/// Options of Linear.
struct LinearOptions {
  Precision precision = Precision::float32;  ///< The precision of the packed weights.
};

/// A dense layer, x transpose(W) + b, with float32 weights packed once for the tuned kernel.
class Linear {
 public:
  /// `weight` is [outputs, inputs], as in PyTorch; `bias` is [outputs], or undefined.
  explicit Linear(const Tensor& weight, const Tensor& bias = {}, const LinearOptions& options = {});

  /// Applies the layer: [..., inputs] to [..., outputs].
  Tensor operator()(const Tensor& x) const;

  /// [outputs, inputs]. On the CPU, the first call unpacks a copy that the layer then keeps.
  const Tensor& weight() const;

  /// The number of input features. Unlike `weight()`, it unpacks nothing.
  int64_t inputs() const { return weight_.shape(1); }
  /// The number of output features. Unlike `weight()`, it unpacks nothing.
  int64_t outputs() const { return weight_.shape(0); }

  /// [outputs], or undefined if the layer has no bias.
  const Tensor& bias() const { return bias_; }

  /// A cell with no state, whose input is [B, inputs].
  operator Cell() const;

 private:
  struct Unpacked;

  Tensor weight_;  // a placeholder with only the shape, if `unpacked_` is set
  Tensor bias_;
  std::shared_ptr<const internal::PackedLinear> packed_;
  std::shared_ptr<Unpacked> unpacked_;
};

/// Looks up a row for each id.
class Embedding {
 public:
  /// `table` is [vocabulary, width].
  explicit Embedding(const Tensor& table);

  /// int32 or int64 ids [...] to [..., width].
  Tensor operator()(const Tensor& ids) const;

  /// The table, [vocabulary, width].
  const Tensor& table() const { return table_; }

  /// A cell whose input is ids [B].
  operator Cell() const;

 private:
  Tensor table_;
};

}  // namespace nestrnn
