#include "cuda/device/compare.h"

namespace nestrnn::test {
namespace {

// Leaves [rows, columns, ...] whose rows need each width of access, and some that are empty.
Tensors mixed_leaves(int64_t rows, int64_t columns, int count, uint64_t seed) {
  const std::vector<std::pair<Shape, DType>> kinds{
      {{}, DType::float32},     {{3}, DType::boolean}, {{0}, DType::int32},
      {{2, 4}, DType::float32}, {{1}, DType::int64},   {{3}, DType::float16},
      {{2}, DType::float64},    {{3}, DType::float32}, {{11}, DType::int32}};
  std::vector<Tensors> leaves;
  for (int i = 0; i < count; ++i) {
    const auto& [row, dtype] = kinds[i % kinds.size()];
    leaves.emplace_back(sample(row.with_axis(0, columns).with_axis(0, rows), dtype, seed + i));
  }
  return list_of(leaves);
}

// The same values in memory that starts one element past an aligned address.
Tensor misaligned(const Tensor& x) {
  const Tensor padded = concat({zeros({1}, x.dtype(), x.device()), reshape(x, {x.size()})}, 0);
  return reshape(slice(padded, 0, 1, x.size() + 1), x.shape());
}

Verdict moves_agree(int64_t rows, int64_t columns, int count, bool aligned = true) {
  const Tensors arguments =
      tuple(mixed_leaves(rows, columns, count, 1), mixed_leaves(rows, columns, count, 500),
            sample({rows}, DType::boolean),
            mod(arange(rows == 0 ? 0 : rows + 3) * 7, std::max<int64_t>(rows, 1)),
            mixed_lengths(rows, columns));
  const auto move = [&](const Tensors& given) {
    const Tensors x = aligned ? given[0] : map_structure(misaligned, given[0]);
    const auto reverse = [&](const Tensor& leaf) { return reverse_sequence(leaf, given[4]); };
    return tuple(batched_where(given[2], x, given[1]), gather_states(x, given[3]),
                 transpose_batch_time(x), map_structure(reverse, x));
  };
  return agrees(arguments, move, 0);
}

TEST(CudaRows, MoveLeavesOfMixedDtypeAndRank) {
  for (const auto& [rows, columns] :
       {std::pair{1, 1}, {0, 3}, {3, 0}, {5, 2}, {32, 32}, {33, 70}, {9, 8}}) {
    EXPECT_TRUE(moves_agree(rows, columns, 9)) << rows << " by " << columns;
  }
}

TEST(CudaRows, MoveUnalignedViews) { EXPECT_TRUE(moves_agree(12, 16, 9, false)); }

TEST(CudaRows, MoveMoreLeavesThanATableHolds) { EXPECT_TRUE(moves_agree(9, 8, 120)); }

TEST(CudaRows, MoveMoreThan65535Rows) {
  EXPECT_TRUE(moves_agree(70001, 1, 2));
  EXPECT_TRUE(agrees(sample({8, 70001}, DType::boolean), transpose_batch_time, 0));
}

TEST(CudaRows, ReportABadIndexOrLengthAtTheNextWait) {
  const Tensor x = floats({1, 2, 3}, {3, 1}).to(gpu());
  const Tensor picked = gather(x, Tensor::of({2, -5}).to(gpu()));
  EXPECT_TRUE(throws([] { synchronize(gpu()); }, "gather: index -5 is out of range"));
  EXPECT_TRUE(same(picked, floats({3, 0}, {2, 1})));

  const Tensor reversed = reverse_sequence(x, Tensor::of({4}).to(gpu()));
  EXPECT_TRUE(throws([&] { reversed.to(Device::cpu()); }, "length 4 is out of range"));
  EXPECT_TRUE(same(reversed, zeros({3, 1})));
}

}  // namespace
}  // namespace nestrnn::test
