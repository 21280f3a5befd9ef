// A program of its own, since it counts allocations by standing in front of the C library's.
#include <atomic>
#include <cstdlib>

#include "support/cells.h"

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

TEST(Allocation, NoneInSmallOpsAndLiterals) {
  const Tensor x = zeros({2, 8});
  EXPECT_EQ(allocations_once_warm(
                [&] { dict({{"h", tanh(x + 1)}, {"rest", tuple(x, concat({x, x}, 1))}}); }),
            0);
}

}  // namespace
}  // namespace nestrnn::test
