#pragma once

#include "core/internal/backend.h"

namespace nestrnn::internal {

/// Its methods are defined beside their kernels, in the files of this folder.
class CpuBackend final : public Backend {
 public:
  void copy(const Tensor& from, const Tensor& to) const override;
  void fill(uint64_t bits, const Tensor& out) const override;
  void unary(Unary function, const Tensor& x, const Tensor& out) const override;
  void binary(BinaryOp op, const Tensor& a, const Tensor& b, const Tensor& out) const override;
  void select(const Tensor& condition, const Tensor& x, const Tensor& y,
              const Tensor& out) const override;
  void reduce(ReduceOp op, const Tensor& x, AxisSplit axis, const Tensor& out) const override;
  void cumsum(const Tensor& x, AxisSplit axis, const Tensor& out) const override;
  void top_k(const Tensor& x, const Tensor& indices) const override;
  void softmax(const Tensor& x, bool logarithm, const Tensor& out) const override;
  void layer_norm(const Tensor& x, const LayerNormOptions& options,
                  const Tensor& out) const override;
  void matmul(const Tensor& a, const Tensor& b, const Tensor& out) const override;
  void select_rows(const Tensor& condition, Leaves leaves,
                   std::span<const Tensor> other) const override;
  void gather(const Tensor& indices, int axis, Leaves leaves) const override;
  void scatter_rows(const Tensor& indices, Leaves leaves) const override;
  void scatter_add(const Tensor& values, const Tensor& indices, AxisSplit axis,
                   const Tensor& out) const override;
  void scatter(const Tensor& indices, const Tensor& updates, std::optional<BinaryOp> reduction,
               const Tensor& out) const override;
  void swap_leading_axes(Leaves leaves) const override;
  void reverse_sequence(const Tensor& lengths, Leaves leaves) const override;
  void max_pool(const Tensor& x, const Windows& windows, const Tensor& out) const override;
  std::unique_ptr<const PackedLinear> pack(const Tensor& weight, const Tensor& bias,
                                           Precision precision) const override;
  std::unique_ptr<const PackedRecurrent> pack(const RecurrentLayer& layer) const override;
  std::unique_ptr<const PackedConvolution> pack(const ConvolutionLayer& layer) const override;
};

}  // namespace nestrnn::internal
