#include <ctime>
#include <thread>

#include "serve/streaming.h"

namespace nestrnn::test {
namespace {

// Only a full batch, or a shutdown, ends this wait.
constexpr std::chrono::hours kForever{1};

Chunk sample(StreamId id, float value, bool starts = false, bool ends = false) {
  return {id, floats({value}, {1, 1}), starts, ends};
}

float sum_in(std::future<Tensors> answer) { return answer.get()[0].leaf().item<float>(); }

TEST(Batcher, RunsChunksOfMixedLengthAsOneBatch) {
  const Model model = small_model();
  Batcher batcher(Streams(model), {.max_batch = 4, .max_wait = kForever});
  Weights draw;
  std::vector<std::pair<Tensor, std::future<Tensors>>> jobs;
  for (const int64_t steps : {3, 0, 7, 1}) {
    const Tensor x = draw({steps, 3});
    jobs.emplace_back(x, batcher.submit({jobs.size(), x, true}));
  }
  for (auto& [x, answer] : jobs) EXPECT_TRUE(same(answer.get(), run_alone(model, x)));
  const BatcherCounters counters = batcher.counters();
  EXPECT_EQ(counters.batches, 1);
  EXPECT_EQ(counters.succeeded, 4);
  int64_t timed = 0;
  for (const int64_t count : counters.latency_buckets) timed += count;
  EXPECT_EQ(timed, 4);
}

TEST(Batcher, KeepsEachStreamsOrderThroughStartsAndEnds) {
  const Streams streams(window_model());
  Batcher batcher(streams, {.max_wait = kForever});
  std::vector<std::future<Tensors>> answers;
  for (const Chunk& chunk :
       {sample(1, 1, true), sample(2, 10, true), sample(1, 2), sample(1, 4, true), sample(2, 20),
        sample(1, 8, false, true), sample(3, 5, true, true)}) {
    answers.push_back(batcher.submit(chunk));
  }
  std::future<Tensors> late = batcher.submit(sample(1, 1));
  batcher.shutdown();
  for (size_t i = 0; const float sum : {1, 10, 3, 4, 30, 12, 5})
    EXPECT_EQ(sum_in(std::move(answers[i++])), sum);
  EXPECT_TRUE(throws([&] { late.get(); }, "stream 1 is not open", ErrorCode::not_found));
  EXPECT_EQ(streams.size(), 1);
  EXPECT_TRUE(throws([&] { batcher.submit(sample(2, 1)); }, "shut down", ErrorCode::cancelled));
}

TEST(Batcher, FailsABadChunkAloneAndKeepsItsStream) {
  Streams streams(window_model());
  streams.open(1);
  step_one(streams, 1, floats({100}, {1, 1}));
  Batcher batcher(streams, {.max_batch = 5, .max_wait = kForever});
  auto negative = batcher.submit(sample(1, -1, true, true));
  auto good = batcher.submit(sample(2, 2, true));
  auto unborn = batcher.submit(sample(3, -1, true));
  EXPECT_TRUE(throws([&] { batcher.submit({3, zeros({1, 2})}); },
                     "expected float32[?,1], got float32[1,2]"));
  auto unknown = batcher.submit(sample(4, 1));
  EXPECT_EQ(sum_in(batcher.submit(sample(5, 5, true))), 5);
  EXPECT_EQ(sum_in(std::move(good)), 2);
  EXPECT_TRUE(throws([&] { negative.get(); }, "negative"));
  EXPECT_TRUE(throws([&] { unborn.get(); }, "negative"));
  EXPECT_TRUE(throws([&] { unknown.get(); }, "stream 4", ErrorCode::not_found));
  EXPECT_FALSE(streams.contains(3));
  EXPECT_TRUE(same(step_one(streams, 1, zeros({1, 1}))[0], floats({100})));
  EXPECT_EQ(batcher.counters().failed, 3);
  EXPECT_TRUE(throws([&] { batcher.submit({1, zeros({})}); }, "the chunk's input"));
}

TEST(Batcher, RefusesWhenFullAndCancels) {
  Batcher batcher(Streams(window_model()), {.max_queue = 3});
  std::promise<void> busy;
  std::promise<void> release;
  batcher.submit(sample(1, 1, true), [&](const Tensors&, const std::exception_ptr&) {
    busy.set_value();
    release.get_future().wait();
    throw std::runtime_error("which must not stop the batcher");
  });
  busy.get_future().wait();
  auto first = batcher.submit(sample(1, 2));
  auto other = batcher.submit(sample(2, 7, true));
  auto second = batcher.submit(sample(1, 4));
  EXPECT_TRUE(throws([&] { batcher.submit(sample(3, 1)); }, "max_queue", ErrorCode::overloaded));
  EXPECT_EQ(batcher.counters().queue_depth, 3);
  EXPECT_EQ(batcher.cancel(1), 2);
  release.set_value();
  EXPECT_TRUE(throws([&] { first.get(); }, "cancelled", ErrorCode::cancelled));
  EXPECT_TRUE(throws([&] { second.get(); }, "cancelled", ErrorCode::cancelled));
  EXPECT_EQ(sum_in(std::move(other)), 7);
  EXPECT_EQ(sum_in(batcher.submit(sample(1, 8))), 9);
  EXPECT_EQ(batcher.counters().refused, 1);
}

TEST(Batcher, RunsAShortBatchAtTheWaitLimitAndCopiesBorrowedInput) {
  Batcher batcher(Streams(window_model()), {.max_wait = std::chrono::milliseconds(5)});
  float value = 3;
  auto answer = batcher.submit({1, Tensor::borrow(&value, {1, 1}), true});
  value = -1;
  EXPECT_EQ(sum_in(std::move(answer)), 3);
}

TEST(Batcher, KeepsAStreamOpenWhileItsChunkWaits) {
  using namespace std::chrono_literals;
  Streams streams(window_model(), {.idle_timeout = 200ms});
  Batcher batcher(streams, {.max_wait = kForever});
  streams.open(1);
  step_one(streams, 1, floats({100}, {1, 1}));
  auto answer = batcher.submit(sample(1, 2));
  streams.open(2);
  EXPECT_EQ(streams.expire(0ms), Ids{2});
  std::this_thread::sleep_for(250ms);
  EXPECT_TRUE(streams.contains(1));
  batcher.shutdown();
  EXPECT_EQ(sum_in(std::move(answer)), 102);
  EXPECT_EQ(streams.expire(0ms), Ids{1});
}

TEST(Batcher, LetsOtherStreamsOpenAndCloseWhileABatchRuns) {
  std::promise<void> has_begun;
  std::promise<void> may_end;
  const auto step = [&](const Tensor& x, const Tensors& state) -> Step {
    has_begun.set_value();
    may_end.get_future().wait();
    return {x, state};
  };
  Streams streams(Model({{per_row({1}), per_row({1}), per_row({})}, step}));
  Batcher batcher(streams);
  auto answer = batcher.submit(sample(1, 5, true));
  has_begun.get_future().wait();
  streams.open(2);
  EXPECT_EQ(streams.size(), 2);
  streams.close(2);
  may_end.set_value();
  EXPECT_EQ(answer.get().leaf().item<float>(), 5);
  EXPECT_EQ(streams.ids(), Ids{1});
}

TEST(Batcher, RunsEachChunkOnOneSideOfAnExportAndClose) {
  Streams streams(window_model());
  Batcher batcher(streams);
  batcher.submit(sample(1, 1, true)).get();
  std::vector<std::future<Tensors>> answers(50);
  for (auto& answer : answers) answer = batcher.submit(sample(1, 1));
  EXPECT_TRUE(
      throws([&] { streams.export_and_close(Ids{1, 2}); }, "stream 2", ErrorCode::not_found));
  const ArrayFile state = streams.export_and_close(Ids{1});
  float applied = 1;
  for (auto& answer : answers) {
    if (!throws([&] { answer.get(); }, "not open", ErrorCode::not_found)) ++applied;
  }
  EXPECT_EQ(streams.import_state(state), Ids{1});
  EXPECT_EQ(sum_in(batcher.submit(sample(1, 0))), applied);
}

TEST(Batcher, MayBeDestroyedByItsOwnCallback) {
  auto batcher = std::make_unique<Batcher>(Streams(window_model()),
                                           BatcherOptions{.max_batch = 2, .max_wait = kForever});
  std::promise<void> submitted;
  std::promise<void> has_ended;  // or a leak check could meet the thread as it frees its caches
  std::future<void> end = has_ended.get_future();
  batcher->submit(sample(1, 1, true), [&](const Tensors&, const std::exception_ptr&) {
    has_ended.set_value_at_thread_exit();
    submitted.get_future().wait();
    batcher = nullptr;
  });
  auto behind = batcher->submit(sample(1, 2));
  batcher->submit(sample(2, 1, true));
  submitted.set_value();
  EXPECT_EQ(sum_in(std::move(behind)), 3);
  end.wait();
}

// A thread that spun would use as much of the processor as passes on the clock.
TEST(Batcher, UsesNoProcessorBetweenSteps) {
  Weights draw;
  const Model model(lstm_cell(draw.recurrent(4, 256, 256)));
  Batcher batcher(Streams(model, {.session = {.threads = 2}}));
  std::clock_t idle = 0;
  for (int i = 0; i < 5; ++i) {
    batcher.submit({1, draw({40, 256}), true}).get();
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(32));
    idle += std::clock() - before;
  }
  EXPECT_LT(static_cast<double>(idle) / CLOCKS_PER_SEC, 0.1 * 5 * 0.032);
}

}  // namespace
}  // namespace nestrnn::test
