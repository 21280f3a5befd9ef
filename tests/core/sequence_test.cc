// The ops that recent cells need. op_cases.cc checks their gradients and batching.
#include "support/common.h"

namespace nestrnn::test {
namespace {

TEST(LinearRecurrence, StartsFromItsInitialValueAlongAnyAxis) {
  const Tensor b = floats({1, 2, 3, 10, 20, 30}, {2, 3});
  EXPECT_TRUE(
      same(linear_recurrence(floats({0.5, 0.5, 2}), b, {.axis = 1, .initial = floats({2, 0})}),
           floats({2, 3, 9, 10, 25, 80}, {2, 3})));
  EXPECT_TRUE(same(linear_recurrence(floats({1}), b), cumsum(b, 0)));
  EXPECT_TRUE(same(linear_recurrence(floats({1}), zeros({0, 3})), zeros({0, 3})));
  EXPECT_TRUE(throws([&] { linear_recurrence(b, b, {.initial = b}); }, "initial to one step"));
}

TEST(CausalConv1d, HasPyTorchsLayoutOfWeightsInEachGrouping) {
  const Tensor x = floats({1, 10, 2, 20, 3, 30}, {3, 2});
  const auto [depthwise, past] =
      causal_conv1d(x, floats({1, 2, 3, 4}, {2, 1, 2}), {.bias = floats({0.5, 0})});
  EXPECT_TRUE(same(depthwise, floats({2.5, 40, 5.5, 110, 8.5, 180}, {3, 2})));
  EXPECT_TRUE(same(past, floats({3, 30}, {1, 2})));
  EXPECT_TRUE(same(causal_conv1d(x, floats({1, 2, 3, 4}, {1, 2, 2}), {.dilation = 2}).output,
                   floats({42, 84, 157}, {3, 1})));
  EXPECT_TRUE(same(causal_conv1d(slice(x, 0, 0, 1), floats({1, 2, 3, 4}, {4, 1, 1})).output,
                   floats({1, 2, 30, 40}, {1, 4})));
  EXPECT_TRUE(throws([&] { causal_conv1d(x, zeros({3, 1, 2})); }, "[outputs, C / groups, K]"));
  EXPECT_TRUE(throws([&] { causal_conv1d(x, zeros({2, 1, 2}), {.past = x}); }, "past: expected"));
}

TEST(CausalConv1d, GivesChunksTheBitsOfTheWhole) {
  Random random(1);
  const Tensor x = random.normal({2, 20, 6});
  for (const int64_t inputs : {1, 3, 6}) {
    const Tensor weight = random.normal({6, inputs, 3});
    std::vector<Tensor> chunks = split(x, {1, 0, 7, 12}, 1);
    CausalConv1dOptions options{.dilation = 2};
    for (Tensor& chunk : chunks) {
      const auto [output, past] = causal_conv1d(chunk, weight, options);
      chunk = output;
      options.past = past;
    }
    EXPECT_TRUE(same(concat(chunks, 1), causal_conv1d(x, weight, {.dilation = 2}).output));
  }
}

TEST(Activations, OfRecentCellsHaveTheirValues) {
  const Tensor x = floats({-100, -1, 0, 2, 100});
  EXPECT_TRUE(near(softplus(x), floats({0, 0.31326169, 0.69314718, 2.12692801, 100})));
  EXPECT_TRUE(near(silu(x), floats({0, -0.26894142, 0, 1.76159416, 100})));
  EXPECT_TRUE(near(gelu(x), floats({0, -0.15865525, 0, 1.95449974, 100})));
  EXPECT_TRUE(near(gelu(x, {true}), floats({0, -0.15880801, 0, 1.95459769, 100})));
  EXPECT_TRUE(near(rms_norm(floats({1, -7}), {floats({1, 2}), 0}), floats({0.2, -2.8})));
}

TEST(EinsumOp, NamesItselfInAnError) {
  const Tensor a = counting({2, 3});
  EXPECT_TRUE(same(einsum("ij,kj", {a, a}), matmul(a, transpose(a))));
  EXPECT_TRUE(throws([&] { einsum("ij,jk", {a}); }, "einsum: the equation has 2 operands, not 1"));
  EXPECT_TRUE(throws([&] { einsum("ij,jk", {a, a}); }, "einsum: axis 0"));
}

TEST(Reductions, TakeABareAxisAndKeepTheirOtherForms) {
  const Tensor x = counting({2, 3});
  EXPECT_TRUE(same(reduce_sum(x, 0), floats({3, 5, 7})));
  EXPECT_TRUE(same(reduce_max(tuple(x)[0], -1, true), floats({2, 5}, {2, 1})));
  EXPECT_TRUE(same(reduce_sum(x, {}), full({}, 15)));
  const auto passed_on = reduce_mean;
  EXPECT_TRUE(same(passed_on(x, {.axes = {1}}), reduce_mean(x, 1)));
}

}  // namespace
}  // namespace nestrnn::test
