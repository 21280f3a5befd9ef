#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/internal/functions.h"
#include "core/internal/packed.h"
#include "core/internal/windows.h"
#include "nestrnn/core/math.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

struct MapStep;
class TileGraph;
namespace primitive {
struct Dft;
}

/// A contiguous tensor seen as [outer, size, inner] around one axis.
struct AxisSplit {
  int64_t outer, size, inner;
};

/// The operands of one op on several contiguous tensors, of mixed dtype and rank, so that a GPU can
/// serve a whole nest in one launch. `out[i]` is the result for `in[i]`, and may be empty.
struct Leaves {
  std::span<const Tensor> in;
  std::span<const Tensor> out;
};

/// What a device must do. Ops check their arguments and allocate the result, so a back end sees
/// only tensors of its own device, and an `out` that is contiguous and not empty. Inputs may have
/// any strides unless a comment says otherwise. Every method is safe from any thread.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Copies between layouts and dtypes. `from` broadcasts to `to`, which may have any strides.
  virtual void copy(const Tensor& from, const Tensor& to) const = 0;

  /// Sets each element to the low bytes of `bits`.
  virtual void fill(uint64_t bits, const Tensor& out) const = 0;

  virtual void unary(Unary function, const Tensor& x, const Tensor& out) const = 0;

  /// The inputs broadcast to `out`.
  virtual void binary(BinaryOp op, const Tensor& a, const Tensor& b, const Tensor& out) const = 0;
  virtual void select(const Tensor& condition, const Tensor& x, const Tensor& y,
                      const Tensor& out) const = 0;

  /// `x` is contiguous, and the axis is not empty.
  virtual void reduce(ReduceOp op, const Tensor& x, AxisSplit axis, const Tensor& out) const = 0;

  /// `x` is contiguous. Elements are added one at a time, in order.
  virtual void cumsum(const Tensor& x, AxisSplit axis, const Tensor& out) const = 0;

  /// These three work along the last axis. All inputs are contiguous.
  virtual void top_k(const Tensor& x, const Tensor& indices) const = 0;
  virtual void softmax(const Tensor& x, bool logarithm, const Tensor& out) const = 0;
  virtual void layer_norm(const Tensor& x, const LayerNormOptions& options,
                          const Tensor& out) const = 0;

  /// [B, M, K] times [B, K, N], with K above 0. Each matrix is row-major or column-major, and its
  /// rows or columns don't overlap.
  virtual void matmul(const Tensor& a, const Tensor& b, const Tensor& out) const = 0;

  /// Output row b comes from `leaves.in` where `condition[b]`, and otherwise from `other`. An
  /// undefined tensor in `other` stands for zeros.
  virtual void select_rows(const Tensor& condition, Leaves leaves,
                           std::span<const Tensor> other) const = 0;

  /// Gathers along `axis`. The indices are contiguous, and the back end checks their range.
  virtual void gather(const Tensor& indices, int axis, Leaves leaves) const = 0;

  /// Writes row i of `leaves.in` over row `indices[i]` of `leaves.out`. The indices are contiguous,
  /// int64, and in range. Where they repeat, the row is unspecified.
  virtual void scatter_rows(const Tensor& indices, Leaves leaves) const = 0;

  /// Adds each slice of the floats `values` [outer, indices, inner] to `out` at its index, in
  /// order. Both inputs are contiguous. An index that is out of range, which gather has reported,
  /// is skipped.
  virtual void scatter_add(const Tensor& values, const Tensor& indices, AxisSplit axis,
                           const Tensor& out) const = 0;

  /// Writes block i of `updates` over block `indices[i]` of `out`, or combines them, in order. Both
  /// inputs are contiguous and not empty. The indices are int64, and the back end checks their
  /// range. On an accelerator they may be [count, lanes], for tiles.
  virtual void scatter(const Tensor& indices, const Tensor& updates,
                       std::optional<BinaryOp> reduction, const Tensor& out) const = 0;

  /// [A, B, ...] to [B, A, ...].
  virtual void swap_leading_axes(Leaves leaves) const = 0;

  /// Leaves are [T, B, ...]. `lengths` is contiguous [B], and the back end checks its range.
  virtual void reverse_sequence(const Tensor& lengths, Leaves leaves) const = 0;

  /// On floats [N, C, H, W]. On an accelerator `out` may have any strides.
  virtual void max_pool(const Tensor& x, const Windows& windows, const Tensor& out) const = 0;

  /// Lays out float32 weights for the kernels, in a precision that `check_precision` allows.
  virtual std::unique_ptr<const PackedLinear> pack(const Tensor& weight, const Tensor& bias,
                                                   Precision precision) const = 0;
  virtual std::unique_ptr<const PackedRecurrent> pack(const RecurrentLayer& layer) const = 0;
  virtual std::unique_ptr<const PackedConvolution> pack(const ConvolutionLayer& layer) const = 0;
};

/// A work queue on a device (a CUDA stream) other than the default one, for one caller at a time.
class DeviceQueue {
 public:
  virtual ~DeviceQueue() = default;

  /// Runs `work` with its device operations on this queue, after all earlier work, and waits for
  /// them.
  virtual void run(const std::function<void()>& work) = 0;
};

/// A back end with memory of its own, whose work is asynchronous: it continues after its methods
/// return.
class Accelerator : public Backend {
 public:
  virtual std::shared_ptr<void> allocate(size_t bytes) const = 0;

  /// When these return, the host buffer may be reused (upload) or is filled (download).
  virtual void upload(const void* host, void* device, size_t bytes) const = 0;
  virtual void download(const void* device, void* host, size_t bytes) const = 0;

  /// Waits for the device, and throws any error that a kernel has reported. So does `download`.
  virtual void synchronize() const = 0;

  /// Holds the owner of borrowed memory, and on release first waits for work that may be using it.
  virtual std::shared_ptr<void> guard(std::shared_ptr<void> owner) const = 0;

  /// Makes later work wait for what the host has queued so far on the device's legacy stream.
  virtual void wait_for_host_stream() const noexcept = 0;

  /// The queue uses the host application's CUDA stream, if one is given.
  virtual std::unique_ptr<DeviceQueue> make_queue(std::optional<void*> hosts_stream) const = 0;

  // The rest is for plans, on tiles: see device_tiles.h.

  /// As FusedMap, on float32 and bool. `out` has fewer than 2^31 elements.
  virtual void map(std::span<const MapStep> steps, std::span<const Tensor> inputs,
                   const Tensor& out) const = 0;

  /// Element i of `out` is element sources[i, 1] of input sources[i, 0]. The inputs are contiguous,
  /// and an input with a single lane is broadcast to all lanes.
  virtual void assemble(const Tensor& sources, std::span<const Tensor> inputs,
                        const Tensor& out) const = 0;

  /// See fourier.h. `x` is contiguous.
  virtual void dft(const Tensor& x, const primitive::Dft& op, const Tensor& out) const = 0;

  /// Computes contiguous tiles from `inputs`, and shares no memory with them. It may launch and
  /// allocate, but neither copy to or from the host nor wait.
  using TileFunction = std::function<std::vector<Tensor>()>;

  /// Records `function`. `state` counts the trailing inputs and results that are recurrent state.
  virtual std::unique_ptr<TileGraph> record_tile(std::span<const Tensor> inputs, size_t state,
                                                 const TileFunction& function) const = 0;
};

/// Throws unless the device has kernels for this precision.
void check_precision(Precision precision, Device device);

const Backend& cpu_backend();

/// Defined in cuda/. Throws an Error that says why, if that GPU can't be used.
const Accelerator& cuda_backend(int index);

inline const Backend& backend_of(Device device) {
  return device.is_cpu() ? cpu_backend() : cuda_backend(device.index());
}

inline const Backend& backend_of(const Tensor& tensor) { return backend_of(tensor.device()); }

inline AxisSplit split_at(const Shape& shape, int axis) {
  AxisSplit split{1, shape[axis], 1};
  for (int i = 0; i < axis; ++i) split.outer *= shape[i];
  for (int i = axis + 1; i < shape.rank(); ++i) split.inner *= shape[i];
  return split;
}

}  // namespace nestrnn::internal
