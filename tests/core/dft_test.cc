#include <cmath>
#include <complex>
#include <numbers>

#include "core/internal/fourier.h"
#include "support/common.h"

namespace nestrnn::test {
namespace {

using internal::dft;
using Dft = internal::primitive::Dft;
using Complex = std::complex<double>;

Tensor wide(const Tensor& x) { return cast(x, DType::float64); }

// Bin k of one line [size, parts] in float64, by the definition.
Complex bin_of(const Tensor& line, const Dft& op, int64_t k) {
  const std::span<const double> x = line.data<double>();
  const int64_t size = line.shape(0);
  const int64_t parts = line.shape(1);
  Complex sum;
  for (int64_t n = 0; n < op.length; ++n) {
    const bool is_mirrored = op.is_inverse && op.is_onesided && 2 * n > op.length;
    const int64_t i = is_mirrored ? op.length - n : n;
    if (i >= size) continue;
    const Complex value(x[i * parts], parts == 2 ? x[i * parts + 1] : 0);
    const double turns = static_cast<double>(n * k % op.length) / static_cast<double>(op.length);
    sum += (is_mirrored ? std::conj(value) : value) *
           std::polar(1.0, (op.is_inverse ? 2 : -2) * std::numbers::pi * turns);
  }
  return op.is_inverse ? sum / static_cast<double>(op.length) : sum;
}

Tensor by_definition(const Tensor& line, const Dft& op) {
  Tensor out = zeros(internal::dft_shape(line.shape(), op), DType::float64);
  const std::span<double> values = out.mutable_data<double>();
  const int64_t parts = out.shape(1);
  for (int64_t k = 0; k < out.shape(0); ++k) {
    const Complex bin = bin_of(line, op, k);
    values[k * parts] = bin.real();
    if (parts == 2) values[k * parts + 1] = bin.imag();
  }
  return out;
}

// For a real and a complex signal of 9 samples, in each direction, with one side and with both.
void for_each_form(int64_t length, const std::function<void(const Tensor&, const Dft&)>& action) {
  for (int form = 0; form < 8; ++form) {
    SCOPED_TRACE("length " + std::to_string(length) + ", form " + std::to_string(form));
    action(wide(Random(form).normal({9, 1 + form / 4})), {0, length, form % 2 == 1, form % 4 >= 2});
  }
}

TEST(Dft, FollowsTheDefinitionAtAnyLength) {
  for (const int64_t length : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 14, 16, 17, 30, 49, 97, 120}) {
    for_each_form(length, [](const Tensor& x, const Dft& op) {
      const Tensor want = by_definition(x, op);
      EXPECT_TRUE(near(dft(x, op), want, 1e-13));
      EXPECT_TRUE(near(wide(dft(cast(x, DType::float32), op)), want, 5e-6));
    });
  }
}

// By the definition, this would take minutes.
TEST(Dft, IsQuickAndAccurateAtALongPrimeLength) {
  const Dft op{0, 100'003};
  const Tensor x = Random(1).normal({op.length, 2});
  const Tensor spectrum = wide(dft(x, op));
  for (const int64_t k : {0, 1, 54'321, 100'002}) {
    const std::span<const double> bins = spectrum.data<double>();
    EXPECT_LT(std::abs(Complex(bins[2 * k], bins[2 * k + 1]) - bin_of(wide(x), op, k)), 1e-3);
  }
}

TEST(Dft, GivesALineTheSameBitsAmongOthersAndAlongAnyAxis) {
  const Tensor x = where(equal(counting({3, 14, 5, 2}), 4), kNaN, Random(1).normal({3, 14, 5, 2}));
  for (const int64_t length : {14, 16}) {
    const Tensor all = dft(x, {1, length});
    for (int64_t i = 0; i < 15; ++i) {
      const auto line = [&](const Tensor& y) { return unstack(unstack(y)[i / 5], 1)[i % 5]; };
      EXPECT_TRUE(same(line(all), dft(line(x), {0, length})));
    }
    EXPECT_TRUE(same(vectorized_map([&](const Tensor& y) { return dft(y, {0, length}); }, x), all));
  }
}

// A linear function's gradient, times its argument, is its value.
TEST(Dft, HasItsAdjointAsItsGradient) {
  for (const int64_t length : {1, 6, 7, 9, 12, 16, 21}) {
    for_each_form(length, [](const Tensor& x, const Dft& op) {
      const Tensor weights = wide(Random(9).normal(internal::dft_shape(x.shape(), op)));
      const auto loss = [&](const Tensor& y) { return reduce_sum(dft(y, op) * weights); };
      const auto [value, gradient] = value_and_grad(loss, x);
      const Tensor other = wide(Random(10).normal(x.shape()));
      EXPECT_TRUE(near(reduce_sum(gradient.leaves()[0] * other), loss(other), 1e-12));
    });
  }
}

TEST(Dft, PadsAnEmptySignalAndRefusesBadArguments) {
  EXPECT_TRUE(same(dft(zeros({0, 1}), {0, 4}), zeros({4, 2})));
  EXPECT_TRUE(same(dft(zeros({0, 4, 1}), {1, 4}), zeros({0, 4, 2})));
  EXPECT_TRUE(throws([] { dft(zeros({4, 3}), {0, 4}); }, "a last axis of 1"));
  EXPECT_TRUE(throws([] { dft(zeros({4, 2}), {-1, 4}); }, "real and imaginary parts"));
  EXPECT_TRUE(throws([] { dft(zeros({4, 2}), {0, 0}); }, "a positive length"));
  EXPECT_TRUE(throws([] { dft(zeros({4, 2}), {0, int64_t{1} << 40}); }, "is over",
                     ErrorCode::limit_exceeded));
}

}  // namespace
}  // namespace nestrnn::test
