#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/internal/fused_map.h"
#include "core/internal/graph_ops.h"
#include "core/internal/tensor_access.h"
#include "support/common.h"

namespace nestrnn::test {
namespace {

using internal::math_function;
using internal::raw;
using internal::UnaryOp;
using Limits = std::numeric_limits<float>;

constexpr std::array kMathFunctions{UnaryOp::floor, UnaryOp::round, UnaryOp::sin,   UnaryOp::cos,
                                    UnaryOp::tan,   UnaryOp::asin,  UnaryOp::acos,  UnaryOp::atan,
                                    UnaryOp::sinh,  UnaryOp::cosh,  UnaryOp::asinh, UnaryOp::acosh,
                                    UnaryOp::atanh};

Tensor tensor_of(const std::vector<float>& values) {
  Tensor tensor = zeros({std::ssize(values)});
  std::ranges::copy(values, raw<float>(tensor));
  return tensor;
}

std::vector<float> special_values() {
  std::vector<float> values;
  for (const float x :
       {0.0F, Limits::denorm_min(), 1e-40F, Limits::min(), 0.3F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F,
        127.0F, 149.0F, 16777215.0F, 1e10F, Limits::max(), kInfinity, kNaN}) {
    values.insert(values.end(), {x, -x});
  }
  return values;
}

// Floats of every size, and many more of moderate size.
Tensor arguments() {
  std::vector<float> values = special_values();
  for (uint64_t bits = 0; bits < uint64_t{1} << 32; bits += 200'003)
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  Random random(1);
  return concat({tensor_of(values), random.normal({30'000}), random.normal({10'000}, 0, 50)}, 0);
}

// The largest error in units in the last place. It is infinite for a wrong sign, infinity or NaN.
double ulps(const Tensor& results, const Tensor& references) {
  const auto* got = raw<float>(results);
  const auto* want = raw<double>(references);
  double worst = 0;
  for (int64_t i = 0, count = results.size(); i < count; ++i) {
    const auto rounded = static_cast<float>(want[i]);
    if (std::isnan(rounded) && std::isnan(got[i])) continue;
    if (std::signbit(got[i]) != std::signbit(rounded)) return kInfinity;
    if (got[i] == rounded) continue;
    if (!std::isfinite(got[i]) || !std::isfinite(rounded) || want[i] == 0) return kInfinity;
    const double unit = std::ldexp(1.0, std::max(std::ilogb(want[i]), -126) - 23);
    worst = std::max(worst, std::abs(got[i] - want[i]) / unit);
  }
  return worst;
}

Tensor wide(const Tensor& x) { return cast(x, DType::float64); }

TEST(SpecialFunctions, AreAccurateOverAllFloats) {
  const Tensor x = arguments();
  for_each_instruction_set([&] {
    EXPECT_LT(ulps(exp(x), exp(wide(x))), 1.5);
    EXPECT_LT(ulps(log(x), log(wide(x))), 2);
    EXPECT_LT(ulps(internal::erf(x), internal::erf(wide(x))), 2);
    EXPECT_LT(ulps(softplus(x), softplus(wide(x))), 2.5);
    EXPECT_LT(ulps(internal::elu(x, 0.5), internal::elu(wide(x), 0.5)), 2);
  });
}

// The floats next to multiples of pi / 2 are the hard ones, since nearly all their digits cancel.
TEST(SpecialFunctions, SinAndCosAreAccurateOverAllFloats) {
  const Tensor turns = math_function(UnaryOp::round, exp(arange(20'000, DType::float64) / 1000));
  const Tensor x = concat({arguments(), cast(turns * (std::numbers::pi / 2), DType::float32)}, 0);
  for_each_instruction_set([&] {
    for (const UnaryOp op : {UnaryOp::sin, UnaryOp::cos})
      EXPECT_LT(ulps(math_function(op, x), math_function(op, wide(x))), 0.6);
  });
}

TEST(SpecialFunctions, RoundingIsExact) {
  const Tensor x = concat({arguments(), counting({40}) / 2 - 10}, 0);
  for_each_instruction_set([&] {
    for (const UnaryOp op : {UnaryOp::floor, UnaryOp::round})
      EXPECT_TRUE(same(wide(math_function(op, x)), math_function(op, wide(x))));
  });
}

TEST(SpecialFunctions, HaveTheSameBitsInAMapAndBesideAnyNeighbours) {
  const Tensor x = concat({Random(4).normal({30}), floats({1e30F, kNaN}), zeros({16})}, 0);
  for_each_instruction_set([&] {
    for (const UnaryOp op : kMathFunctions) {
      const std::vector<int64_t> sizes{32};
      const std::vector<std::vector<int64_t>> strides{{1}};
      const std::vector<internal::MapStep> steps{{internal::Unary{op}, {0}}};
      const Tensor mapped = zeros_like(x);
      const float* input = raw<float>(x);
      internal::FusedMap(sizes, strides, steps).run(&input, raw<float>(mapped));
      for (int64_t i = 0; i < 32; ++i)
        EXPECT_TRUE(same(slice(mapped, 0, i, i + 1), math_function(op, slice(x, 0, i, i + 1))));
    }
  });
}

TEST(SpecialFunctions, HaveTheGradientsOfFiniteDifferences) {
  for (const UnaryOp op : kMathFunctions) {
    const Tensor x = wide(floats({-0.8F, -0.3F, 0.1F, 0.7F})) + (op == UnaryOp::acosh ? 2 : 0);
    const auto sum = [&](const Tensor& at) { return reduce_sum(math_function(op, at)); };
    const Tensor slopes = (math_function(op, x + 1e-6) - math_function(op, x - 1e-6)) / 2e-6;
    const auto [value, gradient] = value_and_grad(sum, x);
    EXPECT_TRUE(near(gradient, slopes, 1e-7)) << static_cast<int>(op);
  }
}

TEST(SpecialFunctions, PowIsAccurateAndHasTheSpecialCasesOfC) {
  const Tensor x = arguments();
  const Tensor y = Random(2).normal(x.shape(), 0, 3);
  const Tensor special = tensor_of(special_values());
  const Tensor column = expand_dims(special, 1);
  const Tensor near_one = Random(3).normal({5000}, 1, 0.2);
  for_each_instruction_set([&] {
    EXPECT_LT(ulps(pow(x, y), pow(wide(x), wide(y))), 0.6);
    EXPECT_LT(ulps(pow(near_one, 250), pow(wide(near_one), 250)), 0.6);
    EXPECT_LT(ulps(pow(column, special), pow(wide(column), wide(special))), 0.6);
    EXPECT_TRUE(same(pow(floats({-3, 10, 81}), floats({3, 5, 0.25})), floats({-27, 1e5, 3})));
    EXPECT_TRUE(same(pow(x, 2), x * x));
  });
}

}  // namespace
}  // namespace nestrnn::test
