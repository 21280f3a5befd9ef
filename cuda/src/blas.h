#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <cublas_v2.h>

#include "nestrnn/core/dtype.h"

namespace nestrnn::internal::cuda {

/// Looks up a cuBLAS function. The library loads on first use, so a program starts without it.
void* cublas_symbol(const char* name);

/// Matrices in device memory. `stride` is from row to row, or from column to column.
struct Matrices {
  const void* data;
  int64_t stride;
  bool column_major = false;
  int64_t matrix_stride = 0;
};

/// out [count, rows, columns], row-major, = a [count, rows, depth] b [count, depth, columns].
struct Gemm {
  int64_t rows, columns, depth;
  Matrices a, b;
  void* out;
  int64_t out_stride;
  bool accumulate = false;
  int64_t count = 1;
  DType dtype = DType::float32;
  bool uses_tf32 = false;
};

/// A cuBLAS handle.
class Blas {
 public:
  /// Given our own workspace, cuBLAS allocates nothing, which a captured graph requires.
  static constexpr size_t kWorkspaceBytes = size_t{32} << 20;

  /// The GPU `device` must be current.
  explicit Blas(int device);
  ~Blas();
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;

  void multiply(const Gemm& gemm, cudaStream_t stream, void* workspace,
                size_t workspace_bytes = kWorkspaceBytes);

 private:
  int device_;
  cublasHandle_t handle_ = nullptr;
  // The handle's current settings, where they are known.
  cudaStream_t stream_ = nullptr;
  void* workspace_ = nullptr;
  std::optional<bool> uses_tf32_;
};

}  // namespace nestrnn::internal::cuda
