// The ops that only imported graphs reach: scatter, max_pool and convolve.
#include "core/internal/graph_ops.h"

#include "core/internal/backend.h"
#include "support/common.h"

namespace nestrnn::test {
namespace {

using namespace internal;

Tensor blocks(std::initializer_list<int64_t> indices) {
  return Tensor::of<int64_t>(indices, {std::ssize(indices)});
}

TEST(Scatter, WritesOrCombinesBlocksInOrder) {
  const Tensor x = counting({2, 3});
  const Tensor updates = floats({10, 20, 30, 40, 50, 60});
  EXPECT_TRUE(
      same(scatter(x, blocks({2, 0, 2}), updates, {}), floats({30, 40, 2, 3, 50, 60}, {2, 3})));
  EXPECT_TRUE(same(scatter(x, blocks({2, 0, 2}), updates, BinaryOp::add),
                   floats({30, 41, 2, 3, 64, 85}, {2, 3})));
  EXPECT_TRUE(same(x, counting({2, 3})));
}

TEST(Scatter, WritesInPlaceWhereNothingElseHoldsTheTensor) {
  Tensor x = zeros({4});
  const float* memory = x.data<float>().data();
  const Tensor y = scatter(std::move(x), blocks({1}), floats({1}), {});
  EXPECT_EQ(y.data<float>().data(), memory);
}

TEST(Scatter, ChecksItsArguments) {
  const Tensor x = zeros({4});
  EXPECT_TRUE(throws([&] { scatter(x, blocks({2}), floats({1, 2}), {}); }, "out of range"));
  EXPECT_TRUE(throws([&] { scatter(x, blocks({-1}), floats({1}), {}); }, "out of range"));
  EXPECT_TRUE(throws([&] { scatter(x, blocks({0}), floats({1, 2, 3}), {}); }, "not blocks"));
  EXPECT_TRUE(throws([&] { scatter(x, floats({0}), floats({1}), {}); }, "int64"));
}

TEST(MaxPool, OfSquaresIsThatOfEachAxisInTurn) {
  for_each_instruction_set([] {
    for (const int64_t width : {6, 16, 37, 71}) {
      const Tensor noise = Random(1).normal({2, 3, 5, width});
      const Tensor x = where(greater(noise, 2), kNaN, noise);
      const WindowAxis down{2, 2, 1, 0, 2};
      const WindowAxis across{2, 2, 1, 0, width / 2};
      EXPECT_TRUE(
          same(max_pool(x, {down, across}),
               max_pool(max_pool(x, {down, {.outputs = width}}), {{{.outputs = 2}, across}})));
    }
  });
}

TEST(MaxPool, GoesDownAsItGoesAcross) {
  const Tensor x = Random(1).normal({2, 3, 9, 20});
  const WindowAxis whole{.outputs = 20};
  for (const WindowAxis& axis : {WindowAxis{2, 2, 1, 0, 4}, WindowAxis{3, 1, 2, 2, 9},
                                 WindowAxis{3, 2, 1, 4, 9}, WindowAxis{1, 3, 1, -1, 3}}) {
    const Tensor across = max_pool(transpose(x, {0, 1, 3, 2}), {whole, axis});
    EXPECT_TRUE(same(max_pool(x, {axis, whole}), transpose(across, {0, 1, 3, 2})));
  }
}

TEST(Windows, OpsTakeTheExamplesOfAMapAsMoreImages) {
  Random random(1);
  const std::shared_ptr<const PackedConvolution> weights =
      cpu_backend().pack(ConvolutionLayer{random.normal({4, 3, 1, 3})});
  const Windows windows{WindowAxis{}, WindowAxis{3, 1, 1, 1, 6}};
  const auto both = [&](const Tensor& x) {
    return max_pool(convolve(x, weights, windows), windows);
  };
  const Tensor x = random.normal({10, 3, 1, 6});
  const Tensors mapped = vectorized_map([&](const Tensors& one) { return both(one.leaf()); },
                                        reshape(x, {5, 2, 3, 1, 6}));
  EXPECT_TRUE(same(mapped, reshape(both(x), {5, 2, 4, 1, 6})));
  EXPECT_TRUE(throws([&] { both(zeros({1, 2, 1, 6})); }, "3 channels"));
}

}  // namespace
}  // namespace nestrnn::test
