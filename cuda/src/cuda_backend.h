#pragma once

#include <memory>

#include "core/internal/backend.h"
#include "cuda/src/stream.h"

namespace nestrnn::internal::cuda {

/// Runs this thread's WhileWaiting outside the session, so any GPU work goes to the default stream.
void run_meanwhile() noexcept;

/// One GPU. It is never destroyed. Its methods are defined by family, in the files of this folder.
class CudaBackend final : public Accelerator {
 public:
  explicit CudaBackend(int device);

  int device() const { return device_; }
  int processors() const { return processors_; }
  int shared_bytes_per_block() const { return shared_bytes_; }

  /// The stream for this thread's work: its current session's, or else the default stream.
  StreamLock stream() const;

  std::shared_ptr<void> allocate(size_t bytes) const override;
  void upload(const void* host, void* device, size_t bytes) const override;
  void download(const void* device, void* host, size_t bytes) const override;
  void synchronize() const override;
  std::shared_ptr<void> guard(std::shared_ptr<void> owner) const override;
  void wait_for_host_stream() const noexcept override;
  std::unique_ptr<DeviceQueue> make_queue(std::optional<void*> hosts_stream) const override;

  void map(std::span<const MapStep> steps, std::span<const Tensor> inputs,
           const Tensor& out) const override;
  void assemble(const Tensor& sources, std::span<const Tensor> inputs,
                const Tensor& out) const override;
  void dft(const Tensor& x, const primitive::Dft& op, const Tensor& out) const override;
  std::unique_ptr<TileGraph> record_tile(std::span<const Tensor> inputs, size_t state,
                                         const TileFunction& function) const override;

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

 private:
  int device_;
  int processors_ = 0;
  int shared_bytes_ = 0;
  Owned<cudaMemPool_t, cudaMemPoolDestroy> pool_;
  std::unique_ptr<Stream> default_stream_;
};

}  // namespace nestrnn::internal::cuda
