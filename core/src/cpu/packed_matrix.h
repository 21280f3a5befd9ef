#pragma once

#include <cstdint>

#include "core/internal/thread_pool.h"
#include "core/src/cpu/gemm.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

/// How to traverse the weights, which changes no result.
struct Sweep {
  bool backwards = false;
  ThreadPool* pool = nullptr;  // whose threads each take a share of the outputs
};

/// The fewest bytes of weights for one thread. Handing over less would cost more than it saves.
inline constexpr int64_t kMinBytesPerThread = 96 << 10;

inline constexpr int64_t kMaxPanelWidth = 32;

/// Weights and a bias, laid out as the panels that the product streams through.
class PackedMatrix {
 public:
  PackedMatrix() = default;

  /// `weight` is float32 [outputs, depth] in any layout; `bias` is [outputs] or undefined. Throws
  /// if the kernel's precision can't hold the weights.
  PackedMatrix(const GemmKernel& kernel, const Tensor& weight, const Tensor& bias);

  const GemmKernel& kernel() const { return kernel_; }
  const Tensor& storage() const { return storage_; }
  const Panels& panels() const { return panels_; }
  const float* bias() const { return bias_; }
  int64_t outputs() const { return outputs_; }

  /// float32 [outputs, depth], after any rounding to the kernel's precision.
  Tensor unpack() const;

  /// The outputs, rounded up to whole panels.
  int64_t padded_outputs() const { return panels_.count * kernel_.panel_width; }
  int64_t bytes() const {
    return padded_outputs() * panels_.depth * bytes_per_weight(kernel_.precision);
  }

  /// out = bias + a W, where each row of `out` has room for `padded_outputs()`.
  void multiply(int64_t rows, Rows<const float> a, Rows<float> out, Sweep sweep = {}) const {
    run({rows, a, panels_, {bias_, 0}, out, sweep.backwards}, sweep.pool);
  }

  /// out += a W, likewise.
  void accumulate(int64_t rows, Rows<const float> a, Rows<float> out, Sweep sweep) const {
    run({rows, a, panels_, out.read_only(), out, sweep.backwards}, sweep.pool);
  }

  /// out = bias + a W, for any number of rows that have room for only `outputs()`.
  void multiply_exact(int64_t rows, Rows<const float> a, Rows<float> out) const;

 private:
  void run(const Product& product, ThreadPool* pool) const {
    pool != nullptr ? run_shared(product, *pool) : kernel_.multiply(product);
  }
  void run_shared(const Product& product, ThreadPool& pool) const;
  Panels panels_between(int64_t first, int64_t end) const;

  GemmKernel kernel_{};
  int64_t outputs_ = 0;
  Tensor storage_;
  Panels panels_{};
  const float* bias_ = nullptr;
};

}  // namespace nestrnn::internal
