// What the quantised operators share. widen_dtypes holds their integers as float32.
#pragma once

#include "io/src/onnx/node.h"

namespace nestrnn::internal::onnx {

/// Rounds to the integers of one type.
class Quantizer {
 public:
  explicit Quantizer(int64_t type);

  /// saturate(round(scaled) + zero_point). The zero point may be None.
  Tensor operator()(const Tensor& scaled, const Tensor& zero_point) const;

 private:
  int64_t lowest_;
  int64_t highest_;
};

NodeFunction matmul_integer(Node& node);
NodeFunction matmul_integer_to_float(Node& node);
NodeFunction qlinear_matmul(Node& node);
NodeFunction qgemm(Node& node);
NodeFunction matmul_nbits(Node& node);

}  // namespace nestrnn::internal::onnx
