#include "support/cells.h"

namespace nestrnn::test {
namespace {

TEST(WhileLoop, LetsAValueGrowWithinItsInvariant) {
  const auto is_short = [](const Tensor& x) { return x.size() < 4; };
  const auto twice = [](const Tensor& x) { return concat({x, x + 1}, 0); };
  EXPECT_TRUE(
      same(while_loop(is_short, twice, zeros({1}), {.shape_invariants = TensorSpec({kUnknown})}),
           floats({0, 1, 1, 2})));
  EXPECT_TRUE(throws([&] { while_loop(is_short, twice, zeros({1})); },
                     "the body's result: expected float32[1], got float32[2]"));
  EXPECT_TRUE(throws([&] { while_loop([](const Tensor& x) { return x; }, twice, zeros({1})); },
                     "expected one bool"));
}

TEST(Cond, RunsOnlyTheBranchThatItTakes) {
  const auto never = []() -> Tensors { throw std::logic_error("this branch ran"); };
  EXPECT_TRUE(same(cond(true, [] { return zeros({1}); }, never), zeros({1})));
  EXPECT_TRUE(same(cond(greater(zeros({}), 1), never, [] { return zeros({2}); }), zeros({2})));
}

TEST(Scan, CarriesNone) {
  const auto add = [](const Tensors& sum, const Tensor& x) { return tuple(sum[0] + x, Tensor()); };
  EXPECT_TRUE(same(scan(add, floats({1, 2}), {tuple(zeros({}), Tensor())}),
                   tuple(floats({1, 3}), Tensor())));
}

TEST(ForLoop, ChecksEachResultAgainstTheFirst) {
  EXPECT_TRUE(throws([] { for_loop([](int64_t i) { return zeros({i}); }, 2); },
                     "expected float32[0], got float32[1]"));
  EXPECT_TRUE(throws([] { for_loop([](int64_t) { return zeros({1}); }, 0); }, "result_spec"));
}

TEST(TensorArray, ReadsZerosWhereNothingWasWritten) {
  TensorArray array(1, {.dynamic_size = true});
  EXPECT_TRUE(throws([&] { array.read(0); }, "element_spec"));
  array.write(2, tuple(floats({7})));
  EXPECT_TRUE(same(array.stack(), tuple(floats({0, 0, 7}, {3, 1}))));
  EXPECT_TRUE(throws([&] { array.write(0, tuple(arange(1))); }, "value[0]: expected float32[1]",
                     ErrorCode::type_mismatch));
  EXPECT_TRUE(throws([&] { array.read(3); }, "index 3 is out of range"));
  EXPECT_TRUE(throws([] { TensorArray(1).write(1, zeros({})); }, "out of range"));
  for (const Tensor& x : {counting({3, 2}), zeros({0, 2})})
    EXPECT_TRUE(same(TensorArray::unstack(x).stack(), x));
}

TEST(Loops, KeepNoMoreThanTheirOutputs) {
  // Each step's output is a small view of a large temporary, whose owner shows how many are alive.
  const auto memory = std::make_shared<std::vector<float>>(1000);
  int64_t most_alive = 0;
  const auto small_view = [&] {
    most_alive = std::max<int64_t>(most_alive, memory.use_count() - 1);
    return slice(Tensor::borrow(memory->data(), {1, 1000}, {memory}), 1, 0, 1);
  };
  const Cell cell({.output = per_row({1})},
                  [&](const Tensors&, const Tensors& state) { return Step{small_view(), state}; });
  dynamic_rnn(cell, zeros({50, 1}));
  raw_rnn(cell, [](int64_t t, const Tensors&, const Tensors&, const Tensors&) {
    return LoopStep{Tensor::of({t == 50}), zeros({1})};
  });
  scan([&](const Tensors&, const Tensors&) { return small_view(); }, zeros({50, 1, 1}));
  for_loop([&](int64_t) { return small_view(); }, 50);
  EXPECT_EQ(most_alive, 1);
}

}  // namespace
}  // namespace nestrnn::test
