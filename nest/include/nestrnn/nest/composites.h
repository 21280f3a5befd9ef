// Values that are made of tensors. The constructors check dtypes and shapes. Indices and splits are
// checked when they are used, which reads them on the host; the values stay on their device.
#pragma once

#include <variant>
#include <vector>

#include "nestrnn/core/scalar.h"
#include "nestrnn/core/tensor.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn {

/// A sparse tensor in coordinate (COO) format, like `tf.SparseTensor`.
class SparseTensor {
 public:
  /// `indices` is int64 [N, rank], `values` is [N], and `dense_shape` is int64 [rank].
  SparseTensor(Tensor indices, Tensor values, Tensor dense_shape);

  /// The elements that are not zero, in row-major order.
  static SparseTensor from_dense(const Tensor& dense);

  /// Fills the gaps with `default_value`. Throws if an index is out of range, or is given twice.
  Tensor to_dense(Scalar default_value = 0) const;

  /// int64 [N, rank]: the coordinates of each value.
  const Tensor& indices() const { return indices_; }
  /// [N]: the stored elements.
  const Tensor& values() const { return values_; }
  /// int64 [rank]: the shape of the dense tensor.
  const Tensor& dense_shape() const { return dense_shape_; }

 private:
  Tensor indices_;
  Tensor values_;
  Tensor dense_shape_;
};

/// Rows of different lengths, as `dynamic_rnn` takes them with `time_major = false`.
struct Padded {
  Tensor values;   ///< [B, T, ...].
  Tensor lengths;  ///< int32 or int64 [B].
};

/// A tensor whose rows differ in length, like `tf.RaggedTensor`.
class RaggedTensor {
 public:
  /// `nested_row_splits` has an int32 or int64 tensor for each ragged axis, the outermost first.
  /// Row i of an axis holds entries `splits[i]` to `splits[i + 1] - 1` of the next axis.
  RaggedTensor(Tensor flat_values, std::vector<Tensor> nested_row_splits);

  /// Makes axis 1 ragged. If the lengths are None, every row has the full length.
  static RaggedTensor from_padded(const Padded& padded);
  /// Makes axis 1 of [B, T, ...] ragged, with every row of length T.
  static RaggedTensor from_dense(const Tensor& dense) { return from_padded({dense, {}}); }

  /// Each ragged axis is padded to its longest row. The lengths are those of the outermost.
  Padded to_padded(Scalar padding = 0) const;
  /// The values of `to_padded`, without the lengths.
  Tensor to_dense(Scalar padding = 0) const { return to_padded(padding).values; }

  /// The values of all the rows, concatenated along axis 0.
  const Tensor& flat_values() const { return flat_values_; }
  /// The row splits of each ragged axis, the outermost first.
  const std::vector<Tensor>& nested_row_splits() const { return nested_row_splits_; }

 private:
  Tensor flat_values_;
  std::vector<Tensor> nested_row_splits_;
};

/// A dense, sparse or ragged tensor.
using AnyTensor = std::variant<Tensor, SparseTensor, RaggedTensor>;

/// Replaces each sparse or ragged tensor by a NestKind::composite container of its components, so
/// that any function on nests of tensors accepts it. This is TensorFlow's `expand_composites=True`.
/// Two such containers match if their class, dtype and number of ragged axes do.
Nest<Tensor> expand_composites(const Nest<AnyTensor>& nest);

/// The inverse of `expand_composites`.
Nest<AnyTensor> collapse_composites(const Nest<Tensor>& nest);

}  // namespace nestrnn
