#include <array>

#include "support/common.h"

namespace nestrnn::test {
namespace {

TEST(Views, ShareTheirMemory) {
  std::array<float, 12> memory{};
  const Tensor x = Tensor::borrow(memory.data(), {3, 4});
  const std::vector<Tensor> views{reshape(x, {2, -1}),
                                  transpose(x),
                                  slice(x, 1, 0, 4, 2),
                                  broadcast_to(x, {2, 3, 4}),
                                  unstack(x)[0],
                                  split<2>(x, 1)[0],
                                  reshape(transpose(x), {2, 2, 1, 3})};
  memory[0] = 1;
  for (const Tensor& view : views) EXPECT_EQ(view.to_vector<float>()[0], 1);
}

TEST(Reshape, KeepsRowMajorOrderFromAnyLayout) {
  const Tensor x = counting({2, 3, 4});
  for (const Tensor& from :
       {transpose(x), transpose(x, {1, 0, 2}), slice(counting({2, 3, 8}), 2, 0, 4),
        slice(counting({2, 3, 8}), 2, 0, 8, 2), broadcast_to(counting({3, 1}), {2, 3, 4})}) {
    for (const Shape& shape :
         {Shape{24}, Shape{6, 4}, Shape{4, 6}, Shape{2, 2, 1, 3, 2}, Shape{3, 8}}) {
      EXPECT_EQ(reshape(from, shape).to_vector<float>(), from.to_vector<float>());
    }
  }
  EXPECT_TRUE(
      throws([&] { reshape(x, {5, -1}); }, "reshape: can't give float32[2,3,4] the shape [5,-1]"));
  EXPECT_TRUE(throws([&] { reshape(x, {-1, -1}); }, "reshape"));
  EXPECT_TRUE(throws([&] { squeeze(x, 0); }, "expected size 1"));
}

TEST(Transpose, OrdersAxes) {
  EXPECT_TRUE(same(transpose(counting({2, 3})), floats({0, 3, 1, 4, 2, 5}, {3, 2})));
  EXPECT_EQ(transpose(counting({2, 3, 4}), {-1, 0, 1}).shape(), (Shape{4, 2, 3}));
  EXPECT_TRUE(throws([] { transpose(counting({2, 3}), {0, 0}); }, "twice"));
}

TEST(Slice, TakesARangeAndRefusesOthers) {
  EXPECT_TRUE(same(slice(counting({7}), 0, 1, -1, 2), floats({1, 3, 5})));
  EXPECT_EQ(slice(counting({7}), 0, 7, 7).size(), 0);
  EXPECT_TRUE(throws([] { slice(counting({7}), 0, 2, 8); }, "no range"));
  EXPECT_TRUE(throws([] { slice(counting({7}), 0, 0, 7, 0); }, "positive step"));
}

TEST(Parts, ComeApartAndTogether) {
  const Tensor x = counting({2, 3, 4}, DType::int64);
  for (const int axis : {0, 1, -1}) {
    EXPECT_TRUE(same(stack(unstack(x, axis), axis), x));
    EXPECT_TRUE(same(concat(split(x, {1, 0, x.shape(axis) - 1}, axis), axis), x));
  }
  EXPECT_TRUE(same(stack({floats({1, 2}), floats({3, 4})}, 1), floats({1, 3, 2, 4}, {2, 2})));
  EXPECT_TRUE(throws([&] { split<2>(x, 1); }, "no 2 equal parts"));
  EXPECT_TRUE(throws([&] { split(x, {1, 1}, 1); }, "add up to 3"));
  EXPECT_TRUE(throws([] { concat({zeros({2, 3}), zeros({3, 3})}, 1); }, "differ on axis 1 alone"));
  EXPECT_TRUE(throws([] { stack({zeros({2}), zeros({3})}); }, "one shape"));
}

TEST(Tile, RepeatsEachAxis) {
  EXPECT_TRUE(same(tile(floats({1, 2}, {1, 2}), {2, 2}), floats({1, 2, 1, 2, 1, 2, 1, 2}, {2, 4})));
  EXPECT_EQ(tile(counting({2, 2}), {0, 3}).shape(), (Shape{0, 6}));
}

TEST(Gather, PicksAlongAnyAxis) {
  const Tensor x = counting({2, 3});
  EXPECT_TRUE(same(gather(x, Tensor::of({2, 0}), 1), floats({2, 0, 5, 3}, {2, 2})));
  EXPECT_TRUE(same(gather(x, full({}, 1, DType::int64)), floats({3, 4, 5})));
  EXPECT_EQ(gather(x, zeros({4, 5}, DType::int32)).shape(), (Shape{4, 5, 3}));
  EXPECT_TRUE(throws([&] { gather(x, Tensor::of({2})); }, "gather: index 2 is out of range"));
  EXPECT_TRUE(throws([&] { gather(x, Tensor::of({-1})); }, "index -1"));
}

TEST(ReverseSequence, WorksOnAnyTwoAxes) {
  const Tensor lengths = Tensor::of({2, 3});
  const Tensor x = counting({2, 3});
  const Tensor want = floats({1, 0, 2, 5, 4, 3}, {2, 3});
  EXPECT_TRUE(same(reverse_sequence(x, lengths, {.time_axis = 1, .batch_axis = 0}), want));
  EXPECT_TRUE(same(reverse_sequence(transpose(x), lengths), transpose(want)));
  EXPECT_TRUE(same(reverse_sequence(expand_dims(x, 1), lengths, {2, 0}), expand_dims(want, 1)));
  EXPECT_TRUE(throws([&] { reverse_sequence(transpose(x), Tensor::of({2, 4})); },
                     "lengths[1]: expected 0 to 3"));
}

}  // namespace
}  // namespace nestrnn::test
