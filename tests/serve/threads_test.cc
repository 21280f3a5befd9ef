#include <ctime>
#include <thread>

#include "support/cells.h"

namespace nestrnn::test {
namespace {

struct Sizes {
  const char* shares;
  std::vector<int64_t> units;  // of each layer
  int64_t batch, steps;
  bool is_bidirectional = false;
};

void PrintTo(const Sizes& sizes, std::ostream* out) { *out << sizes.shares; }

class Threads : public ::testing::TestWithParam<Sizes> {
 protected:
  // LSTM and GRU layers in turn.
  Model make_model(Precision precision) {
    std::vector<Cell> layers;
    int64_t inputs = 8;
    for (const int64_t units : GetParam().units) {
      const auto direction = [&] {
        return layers.size() % 2 == 0
                   ? lstm_cell(draw_.recurrent(4, inputs, units), {.precision = precision})
                   : gru_cell(draw_.recurrent(3, inputs, units), {.precision = precision});
      };
      const Cell forward = direction();
      layers.push_back(GetParam().is_bidirectional ? bidirectional_cell(forward, direction())
                                                   : forward);
      inputs = layers.back().spec().output.leaf().shape()[1];
    }
    return Model(stack_cells(layers));
  }

  Weights draw_;
};

TEST_P(Threads, GiveTheSameBitsAsOne) {
  const Sizes& sizes = GetParam();
  const Tensor x = draw_({sizes.steps, sizes.batch, 8});
  for (const Precision precision : {Precision::float32, Precision::int8}) {
    const Model model = make_model(precision);
    const Tensors state = draw_.state_for(model.cell(), sizes.batch);
    for (const RnnOptions& options :
         {RnnOptions{.initial_state = state}, RnnOptions{.reverse = true},
          RnnOptions{mixed_lengths(sizes.steps, sizes.batch)}}) {
      const RnnResult alone = Session(model).run(x, options);
      for (const int threads : {2, 5})
        EXPECT_TRUE(same(Session(model, {threads}).run(x, options), alone));
    }
  }
}

TEST(Helpers, ShareABurstOfSmallCallsAndThenSleep) {
  Weights draw;
  const Model model(gru_cell(draw.recurrent(3, 256, 256)));
  const Tensors x = draw({1, 1, 256});
  const RnnOptions options{.initial_state = draw.state_for(model.cell(), 1)};
  const RnnResult alone = Session(model).run(x, options);
  Session session(model, {.threads = 2});
  std::vector<RnnResult> results(200);
  for (RnnResult& result : results) session.run_into(result, x, options);
  for (const RnnResult& result : results) ASSERT_TRUE(same(result, alone));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 20);
}

INSTANTIATE_TEST_SUITE_P(Sharing, Threads,
                         ::testing::Values(Sizes{"rows", {40, 33}, 11, 41},
                                           Sizes{"directions", {40, 33}, 3, 61, true},
                                           Sizes{"units", {250, 20}, 2, 10},
                                           Sizes{"layers", {48, 21, 40, 30}, 1, 197}),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace nestrnn::test
