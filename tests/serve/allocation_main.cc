// A program of its own, since it counts allocations by standing in front of the C library's.
#include <atomic>
#include <cstdlib>
#include <numeric>

#include <malloc.h>

#include "serve/c_handles.h"
#include "support/stream_graphs.h"

namespace {
std::atomic<int64_t> allocations{0};
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-*)
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  ++allocations;
  return __libc_malloc(bytes);
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  ++allocations;
  return __libc_memalign(alignment, bytes);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-*)

namespace nestrnn::test {
namespace {

int64_t allocations_once_warm(const std::function<void()>& action, int calls = 100) {
  action();
  action();
  const int64_t before = allocations;
  for (int i = 0; i < calls; ++i) action();
  return allocations - before;
}

TEST(Allocation, IsCounted) {
  EXPECT_EQ(allocations_once_warm([] { Tensor::empty({1 << 20}); }), 100);
  EXPECT_GE(allocations_once_warm([] { unstack(zeros({2})); }), 100);
}

TEST(Allocation, NoneInAWarmSession) {
  for (const BuiltIn& kind : built_in_cells()) {
    for (const int threads : {1, 2}) {
      Weights draw;
      Session session(Model(kind.make(draw, 32, 96)), {threads});
      const Tensors x = draw({40, 24, 32});
      const RnnOptions options{.lengths = mixed_lengths(40, 24)};
      RnnResult result;
      EXPECT_EQ(allocations_once_warm([&] { session.run_into(result, x, options); }, 5), 0)
          << kind.name;
    }
  }
}

TEST(Allocation, NoneForStridedInputsOfChangingLength) {
  Weights draw;
  Session session{Model(gru_cell(draw.recurrent(3, 32, 32)))};
  const Tensor x = transpose(draw({32, 16, 200}));
  RnnResult result;
  const auto run = [&] {
    for (const int64_t steps : {200, 150}) session.run_into(result, slice(x, 0, 0, steps));
  };
  EXPECT_EQ(allocations_once_warm(run, 3), 0);
}

TEST(Allocation, NoneInTenThousandStreamedSteps) {
  Weights draw;
  Session session{Model(stack_cells(std::vector(5, lstm_cell(draw.recurrent(4, 8, 8)))))};
  const std::vector<float> frame(8, 0.5F);
  RnnResult result;
  const auto step = [&] {
    session.run_into(result, Tensor::borrow(frame.data(), {1, 1, 8}),
                     {.initial_state = result.state});
  };
  EXPECT_EQ(allocations_once_warm(step, 10000), 0);
}

TEST(Allocation, NoneInAWarmCompiledCell) {
  Weights draw;
  const Linear layer(draw({24, 24}));
  Session session{Model(compile(Cell({.output = per_row({24}), .state = per_row({24})},
                                     [&](const Tensor& x, const Tensor& h) {
                                       const Tensor next = tanh(layer_norm(layer(x) + layer(h)));
                                       return Step{next, next};
                                     })))};
  const Tensors x = draw({23, 19, 24});
  const RnnOptions options{.lengths = mixed_lengths(23, 19)};
  RnnResult result;
  EXPECT_EQ(allocations_once_warm([&] { session.run_into(result, x, options); }, 5), 0);
}

using GraphAllocation = FileTest;

// A helper thread is warm only once it has run a tile, and it may get none for a while.
int64_t allocations_once_threads_are_warm(const std::function<void()>& action) {
  int64_t count = 1;
  for (int attempt = 0; attempt < 4 && count > 0; ++attempt)
    count = allocations_once_warm(action, 10);
  return count;
}

TEST_F(GraphAllocation, NoneInAWarmSessionOrStep) {
  for (const StreamGraph& graph : stream_graphs()) {
    const Model model = Model::load(put("model.onnx", graph.model), stream_graph_options());
    for (const auto& [threads, batch] : {std::pair(1, 1), {1, 37}, {2, 1}, {2, 37}}) {
      SCOPED_TRACE(::testing::Message()
                   << graph.name << ", " << threads << " threads, " << batch << " streams");
      const Tensors x = dict({{"x", Weights()(graph.chunk(2, batch))}});
      Session session(model, {threads});
      RnnResult result;
      const auto run = [&] { session.run_into(result, x, {.initial_state = result.state}); };
      EXPECT_EQ(allocations_once_threads_are_warm(run), 0);

      Streams streams(model, {.session = {threads}});
      std::vector<StreamId> ids(batch);
      std::iota(ids.begin(), ids.end(), 0);
      for (const StreamId id : ids) streams.open(id);
      Tensors outputs;
      EXPECT_EQ(allocations_once_threads_are_warm([&] { streams.step_into(outputs, ids, x); }), 0);
    }
  }
}

TEST_F(CApi, AllocatesNothingInTenThousandWarmSteps) {
  CStreams streams;
  CSession session;
  ASSERT_TRUE(ok(nestrnn_streams_create(model_.get, nullptr, &streams.get)));
  ASSERT_TRUE(ok(nestrnn_session_create(model_.get, nullptr, &session.get)));
  const std::array<uint64_t, 3> ids{5, 6, 7};
  for (const uint64_t id : ids) ASSERT_TRUE(ok(nestrnn_streams_open(streams.get, id)));
  std::array<nestrnn_tensor*, 2> state{};
  int64_t calls = 0;
  const auto step = [&] {
    EXPECT_EQ(nestrnn_streams_step(streams.get, &ids[calls++ % 2], 2, &call_), nullptr);
    EXPECT_EQ(nestrnn_session_run(session.get, &call_, state.data(), 2), nullptr);
  };
  step();
  EXPECT_EQ(allocations_once_warm(step, 10000), 0);
  for (nestrnn_tensor* leaf : state) nestrnn_tensor_free(leaf);
}

// Streams come, go, expire and move for a million steps, in batches of changing size.
TEST(Memory, StaysFlatThroughChurn) {
  Weights draw;
  Streams streams(Model(gru_cell(draw.recurrent(3, 4, 8)), {"small"}), {.capacity = 500});
  Batcher batcher(streams);
  const Tensor x = draw({1, 4});
  StreamId oldest = 0;
  const auto churn = [&](int64_t steps) {
    for (int64_t round = 0; steps > 0; ++round) {
      const int64_t count = 10 + round * 7 % 400;
      std::future<Tensors> last;
      for (StreamId id = oldest; id < oldest + count; ++id)
        last = batcher.submit({id, x, !streams.contains(id), id < oldest + count / 2});
      last.get();
      steps -= count;
      oldest += count / 2;
      if (round % 50 != 0) continue;
      const ArrayFile saved = streams.export_state();
      streams.expire(std::chrono::milliseconds(0));
      if (round % 100 == 0) streams.import_state(saved);
    }
    streams.expire(std::chrono::milliseconds(0));
    return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd);
  };
  churn(300'000);
  const int64_t early = churn(100'000);
  // Two threads' caches of blocks take 4 MB at most each, and a leak of one small block a
  // stream 16.
  EXPECT_LT(churn(1'000'000) - early, 8 << 20);
  EXPECT_EQ(batcher.counters().failed, 0);
}

TEST(Allocation, NoneInSmallOpsAndLiterals) {
  const Tensor x = zeros({2, 8});
  EXPECT_EQ(allocations_once_warm(
                [&] { dict({{"h", tanh(x + 1)}, {"rest", tuple(x, concat({x, x}, 1))}}); }),
            0);
}

}  // namespace
}  // namespace nestrnn::test
