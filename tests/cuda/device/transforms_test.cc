#include "cuda/device/compare.h"
#include "support/op_cases.h"

namespace nestrnn::test {
namespace {

class CudaRules : public ::testing::TestWithParam<RuleCase> {};

TEST_P(CudaRules, AgreeWithTheCpu) {
  const RuleCase& rule = GetParam();
  const auto gradients = [&](const Tensors& args) {
    return value_and_grad([&](const Tensors& given) { return rule.loss(given); }, args).gradients;
  };
  EXPECT_TRUE(agrees(rule.arguments(), gradients, 1e-11));
  const auto pair = [](const Tensor& a, const Tensor& b) { return stack({a, b}); };
  const Tensors examples =
      map_structure(pair, rule.arguments(1, DType::float32), rule.arguments(2, DType::float32));
  EXPECT_TRUE(
      agrees(examples, [&](const Tensors& rows) { return vectorized_map(gradients, rows); }, 1e-4));
}

INSTANTIATE_TEST_SUITE_P(Cuda, CudaRules, ::testing::ValuesIn(rule_cases()),
                         ::testing::PrintToStringParamName());

TEST(CudaGradient, FlowsBackFromTheGpu) {
  const auto loss = [](const Tensor& x) { return reduce_sum(x.to(gpu()) * 3).to(Device::cpu()); };
  const Tensor gradient = value_and_grad(loss, zeros({2})).gradients;
  EXPECT_TRUE(gradient.device().is_cpu());
  EXPECT_TRUE(same(gradient, floats({3, 3})));
}

}  // namespace
}  // namespace nestrnn::test
