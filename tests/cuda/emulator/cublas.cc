// cuBLAS by its definition: column-major, with its rules on leading dimensions and workspaces.
#include <algorithm>
#include <bit>
#include <map>
#include <string_view>

#include "cuda/src/blas.h"
#include "emulator.h"

// NOLINTNEXTLINE(readability-identifier-naming)
struct cublasContext {
  void* context = emulator::current_context();
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
};

namespace {

template <class T>
struct Operand {
  T* data;
  bool transposed;
  int64_t rows, columns, leading, stride;  // rows and columns are those after transposing

  bool is_valid(int64_t count) const {
    const int64_t height = transposed ? columns : rows;
    const int64_t width = transposed ? rows : columns;
    if (height < 0 || width < 0 || leading < std::max<int64_t>(1, height)) return false;
    const int64_t extent = (count - 1) * stride + (width - 1) * leading + height;
    return height * width * count == 0 || emulator::is_device_memory(data, extent * sizeof(T));
  }

  T& at(int64_t matrix, int64_t row, int64_t column) const {
    return data[matrix * stride + (transposed ? row * leading + column : column * leading + row)];
  }
};

// TF32 has 10 bits of fraction.
float to_tf32(float x) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x1000) & ~0x1fffU);
}
double to_tf32(double x) { return x; }

template <class T>
cublasStatus_t multiply(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op,
                        int64_t m, int64_t n, int64_t k, const T* alpha, const T* a, int64_t lda,
                        long long a_stride, const T* b, int64_t ldb, long long b_stride,
                        const T* beta, T* c, int64_t ldc, long long c_stride, int64_t count) {
  const auto held = emulator::lock();
  const Operand<const T> left{a, a_op == CUBLAS_OP_T, m, k, lda, a_stride};
  const Operand<const T> right{b, b_op == CUBLAS_OP_T, k, n, ldb, b_stride};
  const Operand<T> out{c, false, m, n, ldc, c_stride};
  if (!left.is_valid(count) || !right.is_valid(count) || !out.is_valid(count))
    return CUBLAS_STATUS_INVALID_VALUE;
  // With no workspace of the caller's, cuBLAS may allocate, which a capture must not.
  if (handle->context != emulator::current_context() || handle->stream == nullptr ||
      (handle->workspace == nullptr &&
       emulator::refuse_if_capturing(handle->stream) != cudaSuccess)) {
    return CUBLAS_STATUS_EXECUTION_FAILED;
  }
  emulator::counters().products += handle->stream->queue->captured ? 0 : 1;
  const auto work = [=, scale = *alpha, kept = *beta,
                     rounds = handle->mode != CUBLAS_DEFAULT_MATH] {
    for (int64_t i = 0; i < count * m * n; ++i) {
      const int64_t matrix = i / (m * n);
      const int64_t column = i / m % n;
      T sum = 0;
      for (int64_t j = 0, row = i % m; j < k; ++j) {
        const T x = left.at(matrix, row, j);
        const T y = right.at(matrix, j, column);
        sum += rounds ? to_tf32(x) * to_tf32(y) : x * y;
      }
      T& result = out.at(matrix, i % m, column);
      result = kept == 0 ? scale * sum : scale * sum + kept * result;
    }
  };
  return emulator::enqueue(handle->stream, work) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                                : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t create(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_stream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  handle->workspace = nullptr;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_workspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  const auto held = emulator::lock();
  if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0 ||
      !emulator::is_device_memory(workspace, bytes)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  handle->workspace = workspace;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_math_mode(cublasHandle_t handle, cublasMath_t mode) {
  handle->mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

const char* describe(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE ? "invalid value" : "execution failed";
}

}  // namespace

// This takes the place of the function that loads the real library.
void* nestrnn::internal::cuda::cublas_symbol(const char* name) {
  const std::map<std::string_view, void*> symbols{
      {"cublasCreate_v2", reinterpret_cast<void*>(create)},
      {"cublasSetStream_v2", reinterpret_cast<void*>(set_stream)},
      {"cublasSetWorkspace_v2", reinterpret_cast<void*>(set_workspace)},
      {"cublasSetMathMode", reinterpret_cast<void*>(set_math_mode)},
      {"cublasGetStatusString", reinterpret_cast<void*>(describe)},
      {"cublasSgemmStridedBatched_64", reinterpret_cast<void*>(multiply<float>)},
      {"cublasDgemmStridedBatched_64", reinterpret_cast<void*>(multiply<double>)}};
  return symbols.at(name);
}
