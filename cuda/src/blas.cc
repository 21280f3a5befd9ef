#include "cuda/src/blas.h"

#include <map>
#include <mutex>

#include "core/internal/check.h"
#include "core/internal/log.h"

namespace nestrnn::internal::cuda {
namespace {

#define NESTRNN_CUBLAS(function) reinterpret_cast<decltype(&(function))>(cublas_symbol(#function))

struct Api {
  decltype(&cublasCreate_v2) create = NESTRNN_CUBLAS(cublasCreate_v2);
  decltype(&cublasSetStream_v2) set_stream = NESTRNN_CUBLAS(cublasSetStream_v2);
  decltype(&cublasSetWorkspace_v2) set_workspace = NESTRNN_CUBLAS(cublasSetWorkspace_v2);
  decltype(&cublasSetMathMode) set_math_mode = NESTRNN_CUBLAS(cublasSetMathMode);
  decltype(&cublasGetStatusString) describe = NESTRNN_CUBLAS(cublasGetStatusString);
  decltype(&cublasSgemmStridedBatched_64) float32 = NESTRNN_CUBLAS(cublasSgemmStridedBatched_64);
  decltype(&cublasDgemmStridedBatched_64) float64 = NESTRNN_CUBLAS(cublasDgemmStridedBatched_64);
};

const Api& api() {
  static const Api loaded;
  return loaded;
}

// Destroying a handle waits for the whole GPU, which would break another thread's capture of a
// graph. So handles are kept for the next stream.
struct HandlePool {
  std::mutex mutex;
  std::multimap<int, cublasHandle_t> handles;
};

HandlePool& handle_pool() {
  static HandlePool& instance = *new HandlePool;
  return instance;
}

void check(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::out_of_memory : ErrorCode::device,
       "cuda: cuBLAS can't {}: {}", action, api().describe(status));
}

// cuBLAS is column-major, so it sees each row-major matrix transposed: out' = b' a'.
template <class T, class Function>
cublasStatus_t call(Function function, cublasHandle_t handle, const Gemm& gemm) {
  const Matrices& first = gemm.b;
  const Matrices& second = gemm.a;
  const auto op = [](const Matrices& matrices) {
    return matrices.column_major ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  const T alpha = 1;
  const T beta = gemm.accumulate ? 1 : 0;
  return function(handle, op(first), op(second), gemm.columns, gemm.rows, gemm.depth, &alpha,
                  static_cast<const T*>(first.data), first.stride, first.matrix_stride,
                  static_cast<const T*>(second.data), second.stride, second.matrix_stride, &beta,
                  static_cast<T*>(gemm.out), gemm.out_stride, gemm.rows * gemm.out_stride,
                  gemm.count);
}

}  // namespace

Blas::Blas(int device) : device_(device) {
  const std::scoped_lock lock(handle_pool().mutex);
  if (auto unused = handle_pool().handles.extract(device)) {
    handle_ = unused.mapped();
  } else {
    check(api().create(&handle_), "start");
  }
}

Blas::~Blas() {
  try {
    const std::scoped_lock lock(handle_pool().mutex);
    handle_pool().handles.emplace(device_, handle_);
  } catch (const std::exception& error) {
    write_log(LogLevel::warning, error.what());
  }
}

void Blas::multiply(const Gemm& gemm, cudaStream_t stream, void* workspace,
                    size_t workspace_bytes) {
  if (stream != stream_ || workspace != workspace_) {
    stream_ = nullptr;
    check(api().set_stream(handle_, stream), "use a stream");
    // Setting a stream forgets the workspace.
    check(api().set_workspace(handle_, workspace, workspace_bytes), "use a workspace");
    stream_ = stream;
    workspace_ = workspace;
  }
  if (uses_tf32_ != gemm.uses_tf32) {
    check(api().set_math_mode(handle_,
                              gemm.uses_tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
          "set its precision");
    uses_tf32_ = gemm.uses_tf32;
  }
  check(gemm.dtype == DType::float32 ? call<float>(api().float32, handle_, gemm)
                                     : call<double>(api().float64, handle_, gemm),
        "multiply");
}

}  // namespace nestrnn::internal::cuda
