#include "core/internal/backend.h"
#include "core/internal/lanes.h"
#include "core/internal/tensor_access.h"
#include "support/common.h"

namespace nestrnn::test {
namespace {

using namespace internal;

RecurrentLayer random_layer(Random& random, CellKind kind, int64_t inputs, int64_t units) {
  const int64_t sums = gate_count(kind) * units;
  return {.kind = kind,
          .input_weight = random.normal({sums, inputs}, 0, 0.3),
          .recurrent_weight = random.normal({sums, units}, 0, 0.3),
          .bias = random.normal({sums}),
          .recurrent_bias = kind == CellKind::gru_reset_after ? random.normal({sums}) : Tensor()};
}

float* memory_of(const Tensor& x) { return raw<float>(x); }

void check_columns(CellKind kind, int64_t units, int64_t columns, uint64_t seed) {
  SCOPED_TRACE(::testing::Message()
               << gate_count(kind) << " gates, " << units << " units, " << columns << " columns");
  constexpr int64_t kSteps = 3;
  constexpr int64_t kInputs = 5;
  Random random(seed);
  const auto layer = cpu_backend().pack(random_layer(random, kind, kInputs, units));
  const bool reverse = seed % 2 == 0;
  const bool has_state = seed % 3 > 0;
  const Tensor x = random.normal({kSteps, columns, kInputs});
  const Tensor h = random.normal({columns, units});
  const Tensor c = random.normal({columns, units});
  const Tensor y = zeros({kSteps, columns, units});

  // Each input has one column more than is used, and the last is followed by the slack.
  const Tensor wide = concat({transpose(x, {0, 2, 1}), full({kSteps, kInputs, 1}, kNaN)}, 2);
  const Tensor x_columns = concat({reshape(wide, {-1}), full({kSlackFloats - 1}, kNaN)}, 0);
  const Tensor h_columns = transpose(h).clone();
  const Tensor c_columns = transpose(c).clone();
  const Tensor y_columns = zeros({kSteps, units, columns});

  const Tensor scratch = zeros({layer->scratch_size(kSteps, columns)});
  layer->run({.steps = kSteps,
              .batch = columns,
              .reverse = reverse,
              .x = {memory_of(x), columns * kInputs, kInputs},
              .y = {memory_of(y), columns * units, units},
              .initial_h = has_state ? memory_of(h) : nullptr,
              .initial_c = has_state ? memory_of(c) : nullptr,
              .final_h = memory_of(h),
              .final_c = memory_of(c),
              .scratch = memory_of(scratch)});
  const Tensor column_scratch = full({layer->column_scratch_size()}, kNaN);
  layer->run_columns({.steps = kSteps,
                      .columns = columns,
                      .reverse = reverse,
                      .x = memory_of(x_columns),
                      .x_step_stride = kInputs * (columns + 1),
                      .x_input_stride = columns + 1,
                      .y = memory_of(y_columns),
                      .initial_h = has_state ? memory_of(h_columns) : nullptr,
                      .initial_c = has_state ? memory_of(c_columns) : nullptr,
                      .final_h = memory_of(h_columns),
                      .final_c = memory_of(c_columns),
                      .scratch = memory_of(column_scratch)});
  EXPECT_TRUE(same(transpose(y_columns, {0, 2, 1}), y));
  EXPECT_TRUE(same(transpose(h_columns), h));
  EXPECT_TRUE(same(transpose(c_columns), c));
  EXPECT_GT(layer->column_step_cycles(columns).value_or(0), 0);
  EXPECT_GT(layer->step_cycles(columns), 0);
}

TEST(RecurrentColumns, GiveTheBitsOfRows) {
  for_each_instruction_set([] {
    uint64_t seed = 0;
    for (const CellKind kind :
         {CellKind::rnn, CellKind::gru_reset_after, CellKind::gru_reset_before, CellKind::lstm}) {
      for (const int64_t units : {1, 4, 7, 24, 47}) {
        for (const int64_t columns : {2, 8, 16, 33, 48, 70, 131})
          check_columns(kind, units, columns, ++seed);
      }
    }
    check_columns(CellKind::lstm, 130, 50, 1);
  });
}

TEST(RecurrentColumns, HaveNoEstimateForLayersTheyCannotRun) {
  Random random(1);
  const RecurrentLayer plain = random_layer(random, CellKind::lstm, 3, 4);
  std::vector layers(4, plain);
  layers[0].peepholes = full({3, 4}, 1);
  layers[1].projection = full({4, 4}, 1);
  layers[2].precision = Precision::float16;
  layers[3].precision = Precision::int8;
  for (const RecurrentLayer& layer : layers)
    EXPECT_FALSE(cpu_backend().pack(layer)->column_step_cycles(16).has_value());
}

}  // namespace
}  // namespace nestrnn::test
