#include "core/internal/fused_map.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include "core/internal/backend.h"
#include "core/internal/flush_denormals.h"
#include "core/internal/lanes.h"
#include "core/internal/tensor_access.h"
#include "support/common.h"

namespace nestrnn::test {
namespace {

using internal::BinaryOp;
using internal::FusedMap;
using internal::kSlackFloats;
using internal::MapStep;
using internal::raw;
using internal::Unary;
using internal::UnaryOp;
using Sizes = std::vector<int64_t>;

int64_t product(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

struct Input {
  std::vector<float> memory;
  int64_t start = 0;
  Sizes strides;

  Tensor row_major(const Sizes& sizes) const {
    const Tensor result = zeros({product(sizes)});
    auto* out = raw<float>(result);
    for (int64_t i = 0, count = result.size(); i < count; ++i) {
      int64_t at = start;
      int64_t rest = i;
      for (size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis])
        at += rest % sizes[axis] * strides[axis];
      out[i] = memory[at];
    }
    return result;
  }
};

class Draw {
 public:
  explicit Draw(unsigned seed) : engine_(seed) {}

  int below(size_t end) { return static_cast<int>(engine_() % end); }
  int64_t one_of(const Sizes& choices) { return choices[below(choices.size())]; }

  Sizes sizes() {
    Sizes sizes{one_of({1, 1, 2, 4, 8, 16, 16})};
    for (int axes = below(9); axes > 0; --axes) {
      const int64_t size = one_of({1, 2, 2, 3, 5, 8, 16, 33, 70, 1100});
      if (product(sizes) * size <= 5000) sizes.insert(sizes.begin(), size);
    }
    return sizes;
  }

  // Contiguous, or with axes that are broadcast, swapped, sliced and reversed.
  Input input(const Sizes& sizes) {
    std::vector<size_t> order(sizes.size());
    std::iota(order.rbegin(), order.rend(), 0);
    const bool plain = below(4) == 0;
    if (!plain && below(2) == 0) std::swap(order[below(order.size())], order[below(order.size())]);
    Input input{.memory = {}, .strides = Sizes(sizes.size())};
    int64_t extent = 1;
    for (const size_t axis : order) {
      const int kind = plain ? 9 : below(10);
      if (kind < 3) continue;
      if (kind == 3) extent += 1 + below(2);
      input.strides[axis] = kind == 4 ? -extent : extent;
      if (kind == 4) input.start += extent * (sizes[axis] - 1);
      extent *= sizes[axis];
    }
    const float special[] = {0, -0.0F, 1, kInfinity, -kInfinity, kNaN, 1e-41F};
    input.memory.resize(extent + kSlackFloats);
    for (float& x : input.memory)
      x = below(16) == 0 ? special[below(7)] : static_cast<float>(below(2001) - 1000) / 300;
    return input;
  }

  MapStep step(int values) {
    MapStep step{MapStep::Select{}, {below(values), below(values), below(values)}};
    if (below(2) == 0) step.operands[below(2)] = values - 1;
    const auto op = static_cast<BinaryOp>(below(static_cast<int>(BinaryOp::less_equal) + 1));
    if (below(3) == 0) {
      const int count = static_cast<int>(UnaryOp::hard_sigmoid) + 1;
      step.function = Unary{static_cast<UnaryOp>(below(count)), 0.3};
      step.operands.resize(1);
    } else if (FusedMap::supports(op)) {
      step.function = op;
      step.operands.resize(2);
    }
    return step;
  }

 private:
  std::mt19937 engine_;
};

Tensor run_eagerly(const MapStep& step, const std::vector<Tensor>& values) {
  const auto operand = [&](int i) { return values[step.operands[i]]; };
  const internal::Backend& cpu = internal::cpu_backend();
  if (const auto* op = std::get_if<BinaryOp>(&step.function)) {
    const Tensor out =
        zeros(values[0].shape(), is_comparison(*op) ? DType::boolean : DType::float32);
    cpu.binary(*op, operand(0), operand(1), out);
    return cast(out, DType::float32);
  }
  if (const auto* function = std::get_if<Unary>(&step.function)) {
    Tensor out = zeros(values[0].shape());
    cpu.unary(*function, operand(0), out);
    return out;
  }
  return where(not_equal(operand(0), 0), operand(1), operand(2));
}

// Which NaN comes from two of them depends on the order in which the compiler put the operands.
Verdict agrees(const Sizes& sizes, const std::vector<Input>& inputs,
               const std::vector<MapStep>& steps) {
  std::vector<Sizes> strides;
  std::vector<const float*> pointers;
  std::vector<Tensor> values;
  for (const Input& input : inputs) {
    strides.push_back(input.strides);
    pointers.push_back(input.memory.data() + input.start);
    values.push_back(input.row_major(sizes));
  }
  for (const MapStep& step : steps) values.push_back(run_eagerly(step, values));

  const int64_t count = product(sizes);
  std::vector<float> got(count + kSlackFloats + 1, 77);
  const FusedMap map(sizes, strides, steps);
  map.run(pointers.data(), got.data());
  if (got.back() != 77 || !(map.cycles() > 0)) return Verdict(false) << "an overrun, or no cost";
  const auto* want = raw<float>(values.back());
  for (int64_t i = 0; i < count; ++i) {
    if (std::bit_cast<uint32_t>(got[i]) == std::bit_cast<uint32_t>(want[i])) continue;
    if (!steps.empty() && std::isnan(got[i]) && std::isnan(want[i])) continue;
    return Verdict(false) << got[i] << " is not " << want[i] << " at " << i;
  }
  return Verdict(true);
}

void check_random_programs(unsigned programs, int most_inputs, int fewest_steps, int most_steps) {
  for_each_instruction_set([&] {
    for (unsigned seed = 0; seed < programs; ++seed) {
      Draw draw(seed);
      const Sizes sizes = draw.sizes();
      std::vector<Input> inputs(1 + draw.below(most_inputs));
      for (Input& input : inputs) input = draw.input(sizes);
      std::vector<MapStep> steps(fewest_steps + draw.below(most_steps - fewest_steps + 1));
      auto values = static_cast<int>(inputs.size());
      for (MapStep& step : steps) step = draw.step(values++);
      ASSERT_TRUE(agrees(sizes, inputs, steps)) << "seed " << seed;
    }
  });
}

TEST(FusedMap, CopiesAnyLayout) { check_random_programs(300, 1, 0, 0); }

TEST(FusedMap, GivesTheBitsOfEagerOps) { check_random_programs(400, 3, 1, 4); }

TEST(FusedMap, GivesTheBitsOfLongProgramsWithDenormalsFlushed) {
  const internal::FlushDenormals flush;
  check_random_programs(60, 8, 1, FusedMap::kMaxSteps);
}

TEST(FusedMap, HoldsManyValuesAtOnce) {
  Draw draw(1);
  const Sizes sizes{3, 33, 16};
  std::vector<Input> inputs(FusedMap::kMostInputs);
  for (Input& input : inputs) input = draw.input(sizes);
  // Eight selects of three inputs each, then eight that read their results and conditions.
  std::vector<MapStep> steps;
  steps.reserve(FusedMap::kMaxSteps);
  for (int i = 0; i < 8; ++i) steps.push_back({MapStep::Select{}, {3 * i, 3 * i + 1, 3 * i + 2}});
  for (int i = 0; i < 8; ++i) steps.push_back({MapStep::Select{}, {3 * i, 33 + i, 40 + i}});
  EXPECT_TRUE(agrees(sizes, inputs, steps));
}

TEST(FusedMap, TakesAScalar) {
  const Input input{.memory = std::vector<float>(1 + kSlackFloats, 3), .strides = {}};
  EXPECT_TRUE(agrees({}, {input}, {}));
  EXPECT_TRUE(agrees({}, {input}, {{BinaryOp::multiply, {0, 0}}}));
}

}  // namespace
}  // namespace nestrnn::test
