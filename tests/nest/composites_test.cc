#include "support/cells.h"

namespace nestrnn::test {
namespace {

Tensor longs(std::initializer_list<int64_t> values, const Shape& shape) {
  return Tensor::of(values, shape);
}

TEST(Sparse, GoesToAndFromDense) {
  const Tensor dense = floats({0, 5, 0, 0, 0, -1}, {2, 3});
  const SparseTensor sparse = SparseTensor::from_dense(dense);
  EXPECT_TRUE(same(sparse.indices(), longs({0, 1, 1, 2}, {2, 2})));
  EXPECT_TRUE(same(sparse.values(), floats({5, -1})));
  EXPECT_TRUE(same(sparse.to_dense(9), floats({9, 5, 9, 9, 9, -1}, {2, 3})));
  for (const Tensor& x : {dense, zeros({2, 0}), zeros({3}), full({}, 4)})
    EXPECT_TRUE(same(SparseTensor::from_dense(x).to_dense(), x));
}

TEST(Sparse, RefusesBadIndices) {
  const auto densify = [](int64_t second) {
    return
        [=] { SparseTensor(longs({1, second}, {2, 1}), zeros({2}), longs({3}, {1})).to_dense(); };
  };
  EXPECT_TRUE(throws(densify(3), "index [3] is out of range for shape [3]"));
  EXPECT_TRUE(throws(densify(1), "given twice"));
  EXPECT_TRUE(throws([] { SparseTensor(longs({1}, {1, 1}), zeros({2}), longs({3}, {1})); },
                     "indices: expected int64[2,1]"));
}

TEST(Ragged, FeedsDynamicRnnAndTakesItsOutputs) {
  const RaggedTensor rows(floats({1, 2, 3, 10}, {4, 1}), {Tensor::of({0, 3, 3, 4})});
  const auto [values, lengths] = rows.to_padded();
  const RnnResult result =
      dynamic_rnn(sum_cell(), values, {.lengths = lengths, .time_major = false});
  const RaggedTensor sums = RaggedTensor::from_padded({result.outputs, lengths});
  EXPECT_TRUE(same(sums.flat_values(), floats({1, 3, 6, 10}, {4, 1})));
  EXPECT_TRUE(same(sums.nested_row_splits()[0], longs({0, 3, 3, 4}, {4})));
}

TEST(Ragged, PadsEveryRaggedAxis) {
  const RaggedTensor words(floats({1, 2, 3}), {Tensor::of({0, 2, 3}), Tensor::of({0, 1, 1, 3})});
  EXPECT_TRUE(same(words.to_dense(-1), floats({1, -1, -1, -1, 2, 3, -1, -1}, {2, 2, 2})));
  EXPECT_TRUE(same(RaggedTensor::from_dense(counting({2, 3})).to_dense(), counting({2, 3})));
  EXPECT_TRUE(throws([] { RaggedTensor(zeros({3}), {Tensor::of({0, 4, 3})}).to_dense(); },
                     "splits that rise from 0 to 3"));
}

}  // namespace
}  // namespace nestrnn::test
