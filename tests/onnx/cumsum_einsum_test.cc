// Their values are checked by the cases of make_operator_cases.py.
#include "core/internal/graph_ops.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

TEST(CumSum, AChunkThatStartsFromTheLastTotalHasTheBitsOfTheWhole) {
  const Tensor x = Random(1).normal({2, 40, 3});
  const Tensor whole = cumsum(x, 1);
  const Tensor chunk = concat({slice(whole, 1, 16, 17), slice(x, 1, 17, 40)}, 1);
  EXPECT_TRUE(same(cumsum(chunk, -2), slice(whole, 1, 16, 40)));
}

TEST(CumSum, HasGradientAndBatchingRules) {
  const auto loss = [](const Tensors& x) {
    return reduce_sum(cumsum(x.leaf(), 0) * floats({1, 10, 100}));
  };
  EXPECT_TRUE(same(value_and_grad(loss, floats({1, 2, 3})).gradients, floats({111, 110, 100})));
  const Tensor x = counting({2, 3, 4});
  const auto each = [](const Tensors& row) -> Tensors { return cumsum(row.leaf(), 0); };
  EXPECT_TRUE(same(vectorized_map(each, x, {.fallback_to_while_loop = false}), cumsum(x, 1)));
}

using Einsum = GraphTest;

TEST_F(Einsum, RefusesEquationsThatDontFit) {
  for (const auto& [text, message] :
       std::map<std::string, std::string>{{"i1,jk", "only letters"},
                                          {"...i...,jk", "one ellipsis"},
                                          {"ij", "1 operands"},
                                          {"ij,jk->ii", "repeated"},
                                          {"ij,jk->z", "in no operand"},
                                          {"i,jk", "does not fit"},
                                          {"ii,jk", "differ in size"},
                                          {"ij,jk", "in another operand"}}) {
    GraphWriter graph;
    graph.input("x", {2, 3}).node("Einsum", {"x", "x"}, {"y"}, {{"equation", text}});
    graph.output("y", {-1, -1});
    EXPECT_TRUE(throws([&] { load(graph).run({{"x", zeros({2, 3})}}); }, message)) << text;
  }
}

}  // namespace
}  // namespace nestrnn::test
