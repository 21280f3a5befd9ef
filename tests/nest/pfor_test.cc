// The expected values are TensorFlow's: see make_pfor_cases.py.
#include "support/files.h"

namespace nestrnn::test {
namespace {

using A = const Tensors&;

class Pfor : public ::testing::Test {
 protected:
  Arrays all_ = read_arrays(data_file("pfor.safetensors")).arrays;
  Tensor x_ = all_.at("x");
  Tensor w_ = all_.at("w");
};

TEST_F(Pfor, ReducesAcrossItsIterations) {
  const auto body = [&](const Tensor& i) {
    const PforConfig config(i);
    const Tensor row = tanh(gather(x_, i));
    const auto largest = [](A both) { return reduce_max(both[0] * both[1], 0); };
    return tuple(config.reduce_concat(row) * row, row / config.reduce_sum(row * row),
                 row - config.reduce_mean(row), config.reduce(largest, tuple(row, row + 1)) - row,
                 config.reduce_sum(w_));
  };
  EXPECT_TRUE(near(pfor(body, 5), tuple(all_["concat"], all_["sum"], all_["mean"], all_["function"],
                                        broadcast_to(w_ * 5, {5, 3, 4}))));
}

TEST_F(Pfor, ReducesAlongTheLoopWhoseIndexItIsGiven) {
  const auto outer = [&](const Tensor& i) {
    const auto inner = [&](const Tensor& j) {
      const Tensor x = gather(gather(x_, i), j);
      return tuple(x - PforConfig(i).reduce_mean(x), x - PforConfig(j).reduce_mean(x));
    };
    return pfor(inner, 2);
  };
  EXPECT_TRUE(
      near(pfor(outer, 5), tuple(x_ - reduce_mean(x_, 0, true), x_ - reduce_mean(x_, 1, true))));
}

TEST_F(Pfor, PassesGradientsThroughAReduction) {
  const auto by_pfor = [](const Tensor& x) {
    const auto centred = [](const Tensor& row) { return row - PforConfig(row).reduce_mean(row); };
    return reduce_sum(tanh(vectorized_map(centred, x)));
  };
  const auto by_hand = [](const Tensor& x) { return reduce_sum(tanh(x - reduce_mean(x, 0))); };
  EXPECT_TRUE(near(value_and_grad(by_pfor, x_).gradients, value_and_grad(by_hand, x_).gradients));
}

TEST_F(Pfor, RefusesAReductionThatWouldMissIterations) {
  const auto body = [&](const auto& i) { return PforConfig(i).reduce_sum(w_); };
  EXPECT_TRUE(throws([&] { for_loop(body, 5); }, "use pfor"));
  EXPECT_TRUE(throws([&] { pfor(body, 5, {.parallel_iterations = 2}); }, "parallel_iterations"));
  EXPECT_TRUE(throws([&] { body(w_); }, "expected the index of a pfor"));
}

TEST_F(Pfor, GivesJacobians) {
  const auto both = [](A in) { return softmax(tanh(matmul(in[0], in[1]))); };
  const Tensors expected = tuple(all_["jacobian/x"], all_["jacobian/w"], Tensor());
  const Tensors inputs = tuple(x_, w_, arange(2));
  EXPECT_TRUE(near(jacobian(both, inputs), expected));
  EXPECT_TRUE(near(jacobian(both, inputs, {.parallel_iterations = 7}), expected));
  EXPECT_TRUE(
      near(batch_jacobian([&](A x) { return both(tuple(x, w_)); }, x_), all_["batch_jacobian"]));
  EXPECT_TRUE(throws([&] { batch_jacobian(both, tuple(x_, w_)); }, "inputs[1]"));
}

TEST_F(Pfor, GivesAHessianAsTheJacobianOfAJacobian) {
  const auto cubes = [](const Tensor& x) { return reduce_sum(x * x * x); };
  const auto slopes = [&](A x) { return jacobian(cubes, x).leaf(); };
  EXPECT_TRUE(near(jacobian(slopes, floats({1, 2})), floats({6, 0, 0, 12}, {2, 2})));
}

}  // namespace
}  // namespace nestrnn::test
