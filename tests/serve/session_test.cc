#include <array>
#include <thread>

#include "support/cells.h"

namespace nestrnn::test {
namespace {

// Once with the fused kernels and once with a custom cell, both from [B, 1] to [B, 1].
class Sessions : public ::testing::TestWithParam<bool> {
 protected:
  Weights draw_;
  Model model_{GetParam() ? gru_cell(draw_.recurrent(3, 1, 1)) : sum_cell()};
  Session session_{model_};
  Tensor x_ = draw_({4, 2, 1});
};

TEST_P(Sessions, UpdateBorrowedStateInPlace) {
  std::array<float, 2> memory{};
  const RnnOptions options{.initial_state = Tensor::borrow(memory.data(), {2, 1})};
  RnnResult result{.outputs = {}, .state = options.initial_state};
  for (int64_t t = 0; t < 4; ++t) session_.run_into(result, slice(x_, 0, t, t + 1), options);
  EXPECT_TRUE(same(floats({memory[0], memory[1]}, {2, 1}), session_.run(x_).state));
}

TEST_P(Sessions, NeverChangeAResultThatSomeoneHolds) {
  RnnResult result = session_.run(x_);
  const RnnResult kept = result;
  session_.run_into(result, x_ + 1);
  EXPECT_TRUE(same(kept, session_.run(x_)));
  EXPECT_TRUE(same(result, session_.run(x_ + 1)));
}

TEST_P(Sessions, MayFeedAResultToItself) {
  RnnResult result = session_.run(x_);
  const RnnResult want = session_.run(result.outputs, {.reverse = true});
  session_.run_into(result, result.outputs, {.reverse = true});
  EXPECT_TRUE(same(result, want));
}

TEST_P(Sessions, RefuseBuffersThatTheyCantUseAndWriteNothing) {
  std::array<float, 10> memory{};
  const auto run = [&](const Tensor& outputs, const Tensor& x) {
    return [=, this, &memory] {
      RnnResult result{outputs, Tensor::borrow(&memory[8], {2, 1})};
      session_.run_into(result, x);
    };
  };
  const Tensor good = Tensor::borrow(memory.data(), {4, 2, 1});
  EXPECT_TRUE(throws(run(reshape(good, {2, 4, 1}), x_), "result.outputs: expected float32[4,2,1]"));
  EXPECT_TRUE(
      throws(run(Tensor::borrow(std::as_const(memory).data(), {4, 2, 1}), x_), "not const"));
  EXPECT_TRUE(throws(run(good, good), "overlaps"));
  EXPECT_TRUE(throws(run(Tensor::borrow(&memory[1], {4, 2, 1}), x_), "overlaps"));
  EXPECT_EQ(memory, (std::array<float, 10>{}));
}

TEST_P(Sessions, ShareAModelBetweenThreads) {
  std::array<RnnResult, 4> results;
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (RnnResult& result : results) {
      threads.emplace_back([&] {
        Session session(model_);
        for (int i = 0; i < 200; ++i) session.run_into(result, x_);
      });
    }
  }
  for (const RnnResult& result : results) EXPECT_TRUE(same(result, session_.run(x_)));
}

INSTANTIATE_TEST_SUITE_P(Fused, Sessions, ::testing::Bool());

TEST(Session, MovesAndThenSaysSo) {
  Session first{Model(sum_cell())};
  Session second = std::move(first);
  EXPECT_TRUE(same(second.run(floats({1, 2}, {2, 1, 1})).state, floats({3}, {1, 1})));
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_TRUE(throws([&] { first.run(zeros({1, 1, 1})); }, "moved from"));
}

TEST(Session, StopsABuiltInCellAtItsTimeLimitAndWritesNothing) {
  Weights draw;
  const Model model(lstm_cell(draw.recurrent(4, 1, 512)));
  const Tensor x = draw({20'000, 1, 1});  // about a second
  std::vector<float> cells(512, 7);
  const Tensor c = Tensor::borrow(cells.data(), {1, 512});
  RnnResult result{{}, namedtuple<Tensor>("LSTMStateTuple", {{"c", c}, {"h", Tensor()}})};
  Session hurried(model, {.time_limit = std::chrono::milliseconds(1)});
  EXPECT_TRUE(
      throws([&] { hurried.run_into(result, x); }, "time_limit", ErrorCode::limit_exceeded));
  EXPECT_EQ(cells, std::vector<float>(512, 7));

  const Tensor some = slice(x, 0, 0, 20);
  Session(model, {.time_limit = std::chrono::hours(1)}).run_into(result, some);
  EXPECT_TRUE(same(result, Session(model).run(some)));
  EXPECT_EQ(cells, result.state["c"].leaf().to_vector<float>());
}

TEST(Session, RefusesAWrongThreadCount) {
  EXPECT_TRUE(throws([] { Session(Model(sum_cell()), {.threads = 0}); }, "1 to 1024 threads"));
}

TEST(Model, NamesTheStateOfAnyCell) {
  EXPECT_EQ(Model(stack_cells({bidirectional_cell(sum_cell(), sum_cell())})).state_names(),
            (std::vector<std::string>{"state/0/fw", "state/0/bw"}));
}

}  // namespace
}  // namespace nestrnn::test
