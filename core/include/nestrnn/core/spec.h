#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include "nestrnn/core/dtype.h"
#include "nestrnn/core/shape.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn {

/// A size that is not known yet, as the batch size is.
inline constexpr int64_t kUnknown = -1;

/// What a tensor must look like: a dtype, and a shape in which sizes may be `kUnknown`.
class TensorSpec {
 public:
  /// A float32 scalar.
  TensorSpec() = default;

  /// A spec of known rank. Throws if a size is negative and not `kUnknown`.
  explicit TensorSpec(const Shape& shape, DType dtype = DType::float32);

  /// A spec that accepts any shape, of any rank.
  static TensorSpec any_rank(DType dtype);

  /// The dtype that a tensor must have.
  DType dtype() const { return dtype_; }

  /// False for a spec from `any_rank`.
  bool has_rank() const { return has_rank_; }

  /// The sizes, which may be `kUnknown`. Throws if the rank is unknown.
  const Shape& shape() const {
    if (!has_rank_) fail_rank();
    return shape_;
  }

  /// Whether `tensor` is defined, and has this dtype, this rank and each known size.
  bool accepts(const Tensor& tensor) const;

  /// Whether the specs are identical: `kUnknown` equals only `kUnknown`.
  bool operator==(const TensorSpec&) const = default;

 private:
  [[noreturn]] void fail_rank() const;

  Shape shape_;
  DType dtype_ = DType::float32;
  bool has_rank_ = true;
};

/// The exact dtype and shape of `tensor`.
TensorSpec spec_of(const Tensor& tensor);

/// A batch of rows of this shape: `per_row({64})` is float32[?,64].
TensorSpec per_row(const Shape& row, DType dtype = DType::float32);

/// "float32[?,64]", or "float32[...]" for an unknown rank.
std::string to_string(const TensorSpec& spec);

/// Writes `to_string(spec)`.
std::ostream& operator<<(std::ostream& out, const TensorSpec& spec);

}  // namespace nestrnn
