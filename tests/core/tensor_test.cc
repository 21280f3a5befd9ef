#include <array>
#include <thread>

#include "support/common.h"

namespace nestrnn::test {
namespace {

TEST(Tensor, HoldsScalarsAndEmptyShapes) {
  EXPECT_EQ(full({}, 3).item<float>(), 3);
  EXPECT_EQ(zeros({2, 0, 3}).size(), 0);
  EXPECT_EQ((zeros({2, 0, 3}) + full({3}, 1)).shape(), (Shape{2, 0, 3}));
}

TEST(Tensor, RefusesImpossibleShapes) {
  EXPECT_TRUE(throws([] { Tensor::empty({2, -3}); }, "negative"));
  EXPECT_TRUE(throws([] { Tensor::empty({1LL << 40, 1LL << 40}); }, "too many elements"));
  EXPECT_TRUE(throws([] { Tensor::empty({0, 1LL << 40, 1LL << 40}); }, "too many elements"));
  EXPECT_TRUE(
      throws([] { Shape{1, 1, 1, 1, 1, 1, 1, 1, 1}; }, "at most 8", ErrorCode::limit_exceeded));
  EXPECT_TRUE(throws([] { floats({1, 2, 3}, {2, 2}); }, "expected 4 values"));
}

TEST(Tensor, ReportsThatMemoryRanOut) {
  EXPECT_TRUE(throws([] { Tensor::empty({1LL << 55}); }, "no memory", ErrorCode::out_of_memory));
}

TEST(Tensor, AnUndefinedOneGivesErrors) {
  EXPECT_TRUE(throws([] { Tensor().shape(); }, "undefined"));
  EXPECT_TRUE(throws([] { tanh(Tensor()); }, "tanh: expected float32 or float64, got None"));
  EXPECT_TRUE(throws([] { floats({1}) + Tensor(); }, "None"));
}

TEST(Tensor, IsWritableOnlyWhileNothingSharesIt) {
  Tensor x = zeros({4});
  x.mutable_data<float>()[1] = 5;
  {
    Tensor part = slice(x, 0, 0, 2);
    EXPECT_TRUE(throws([&] { x.mutable_data<float>(); }, "shared"));
    EXPECT_TRUE(throws([&] { part.mutable_data<float>(); }, "shared"));
  }
  x.mutable_data<float>()[2] = 6;
  EXPECT_TRUE(same(x, floats({0, 5, 6, 0})));
}

TEST(Tensor, ReadsOnlyAsWhatItIs) {
  EXPECT_TRUE(throws([] { floats({1}).to_vector<double>(); }, "cast"));
  const Tensor flipped = transpose(counting({2, 3}));
  EXPECT_TRUE(throws([&] { flipped.data<float>(); }, "contiguous"));
  EXPECT_TRUE(throws([] { floats({1, 2}).item<float>(); }, "one element"));
}

TEST(Tensor, BorrowsWithoutCopying) {
  std::array<float, 4> memory{1, 2, 3, 4};
  Tensor x = Tensor::borrow(memory.data(), {2, 2});
  x.mutable_data<float>()[3] = 9;
  EXPECT_EQ(memory[3], 9);

  Tensor read_only = Tensor::borrow(std::as_const(memory).data(), {4});
  EXPECT_TRUE(throws([&] { read_only.mutable_data<float>(); }, "read-only"));
  EXPECT_TRUE(throws([] { Tensor::borrow<float>(nullptr, {1}); }, "null"));
}

TEST(Tensor, HoldsTheOwnerUntilTheLastViewIsGone) {
  auto memory = std::make_shared<std::array<float, 4>>();
  Tensor part = slice(Tensor::borrow(memory->data(), {4}, {.owner = memory}), 0, 1, 3);
  EXPECT_EQ(memory.use_count(), 2);
  part = {};
  EXPECT_EQ(memory.use_count(), 1);
}

TEST(Tensor, OutlivesTheThreadThatMadeIt) {
  Tensor x;
  std::thread([&] {
    static thread_local Tensors late;  // destroyed after the thread's caches are
    late = tuple(counting({3}));
    x = late[0] + 1;
  }).join();
  EXPECT_TRUE(same(x, floats({1, 2, 3})));
}

TEST(Tensor, Prints) {
  EXPECT_EQ(to_string(floats({1, 2.5, kNaN, 4}, {2, 2})), "float32[2,2] [[1, 2.5], [nan, 4]]");
  EXPECT_EQ(to_string(arange(100)), "int64[100] [0, 1, 2, ..., 97, 98, 99]");
  EXPECT_EQ(to_string(full({}, true, DType::boolean)), "bool[] true");
  EXPECT_EQ(to_string(full({1}, 0.5, DType::float16)), "float16[1] [0.5]");
  EXPECT_EQ(to_string(Tensor()), "None");
}

TEST(TensorSpec, AcceptsAnySizeWhereItKnowsNone) {
  const TensorSpec spec = per_row({3});
  EXPECT_EQ(to_string(spec), "float32[?,3]");
  EXPECT_TRUE(spec.accepts(zeros({9, 3})));
  EXPECT_FALSE(spec.accepts(zeros({9, 4})));
  EXPECT_FALSE(spec.accepts(zeros({9, 3, 1})));
  EXPECT_FALSE(spec.accepts(zeros({9, 3}, DType::float64)));
  EXPECT_FALSE(spec.accepts(Tensor()));
}

}  // namespace
}  // namespace nestrnn::test
