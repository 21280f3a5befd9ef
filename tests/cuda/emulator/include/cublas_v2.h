// Stands in for cuBLAS's header of this name.
#pragma once

#include <cuda_runtime.h>

// NOLINTBEGIN: the names are cuBLAS's.
enum [[nodiscard]] cublasStatus_t {
  CUBLAS_STATUS_SUCCESS = 0,
  CUBLAS_STATUS_ALLOC_FAILED = 3,
  CUBLAS_STATUS_INVALID_VALUE = 7,
  CUBLAS_STATUS_EXECUTION_FAILED = 13,
};
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T };
enum cublasMath_t { CUBLAS_DEFAULT_MATH = 0, CUBLAS_TF32_TENSOR_OP_MATH = 3 };
using cublasHandle_t = struct cublasContext*;

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle);
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream);
cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t bytes);
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode);
const char* cublasGetStatusString(cublasStatus_t status);

template <class T>
using EmulatedGemm = cublasStatus_t(cublasHandle_t handle, cublasOperation_t a_op,
                                    cublasOperation_t b_op, int64_t m, int64_t n, int64_t k,
                                    const T* alpha, const T* a, int64_t lda, long long a_stride,
                                    const T* b, int64_t ldb, long long b_stride, const T* beta,
                                    T* c, int64_t ldc, long long c_stride, int64_t count);
EmulatedGemm<float> cublasSgemmStridedBatched_64;
EmulatedGemm<double> cublasDgemmStridedBatched_64;
// NOLINTEND
