// The rounding, trigonometric and hyperbolic ops of imported graphs, which are not public.
#include "core/internal/graph_ops.h"
#include "cuda/device/compare.h"

namespace nestrnn::test {
namespace {

using internal::math_function;
using internal::UnaryOp;

TEST(CudaMathFunctions, AgreeWithTheCpuAndSoDoTheirGradients) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (auto i = static_cast<int>(UnaryOp::floor); i <= static_cast<int>(UnaryOp::atanh); ++i) {
      const auto op = static_cast<UnaryOp>(i);
      const Tensor x = counting({37}, dtype) / 20 - (op == UnaryOp::acosh ? -1.1 : 0.9);
      const auto compute = [&](const Tensors& at) {
        const auto sum = [&](const Tensor& y) { return reduce_sum(math_function(op, y)); };
        const auto [value, gradient] = value_and_grad(sum, at[0]);
        return tuple(math_function(op, at[0]), math_function(op, at[0] * 5), gradient);
      };
      EXPECT_TRUE(agrees(tuple(x), compute, dtype == DType::float64 ? 1e-12 : 1e-5)) << i;
    }
  }
}

}  // namespace
}  // namespace nestrnn::test
