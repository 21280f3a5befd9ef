// The real cuBLAS, which loads with no GPU.
#include "cuda/src/blas.h"
#include "support/common.h"

namespace nestrnn::test {
namespace {

TEST(Cublas, HasEveryFunctionThatWeCall) {
  try {
    const internal::cuda::Blas blas(0);
  } catch (const Error& error) {
    const std::string message = error.what();
    if (message.find("can't load cuBLAS") != std::string::npos) GTEST_SKIP() << message;
    // It starts only once each function is found, and only with a GPU.
    EXPECT_NE(message.find("cuBLAS can't start"), std::string::npos) << message;
  }
  EXPECT_TRUE(throws([] { internal::cuda::cublas_symbol("cublasNothing"); }, "has no cublasNothing",
                     ErrorCode::device));
}

}  // namespace
}  // namespace nestrnn::test
