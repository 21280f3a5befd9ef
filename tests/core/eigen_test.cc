#include "nestrnn/core/eigen.h"

#include "support/common.h"

namespace nestrnn::test {
namespace {

TEST(Eigen, MapsAViewInPlace) {
  const Tensor x = counting({2, 3});
  const Tensor flipped = transpose(x);
  const auto map = to_eigen<float>(flipped);
  EXPECT_EQ(map.data(), x.data<float>().data());
  EXPECT_EQ(map.rows(), 3);
  EXPECT_EQ(map(2, 0), 2);
  EXPECT_EQ(map(0, 1), 3);
  EXPECT_TRUE(throws([&] { to_eigen<double>(x); }, "expected float64[?,?]"));
}

TEST(Eigen, LendsAMatrixOfEitherOrder) {
  Eigen::Matrix<float, 2, 3> by_columns;
  by_columns << 0, 1, 2, 3, 4, 9;
  const Tensor x = from_eigen(by_columns);
  by_columns(1, 2) = 5;
  EXPECT_TRUE(same(x, counting({2, 3})));

  const Eigen::Matrix<float, 2, 3, Eigen::RowMajor> by_rows = by_columns;
  EXPECT_TRUE(same(from_eigen(by_rows), counting({2, 3})));
}

}  // namespace
}  // namespace nestrnn::test
