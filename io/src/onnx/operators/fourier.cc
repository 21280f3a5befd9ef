#include "io/src/onnx/operators/fourier.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <vector>

#include "core/internal/backend.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

// Relative to a row's largest weight: a few roundings of float32.
constexpr double kTolerance = 5e-7;
// Rows that should be zeros hold float64 rounding errors, so a row's scale is at least this
// fraction of the largest weight of all.
constexpr double kMinScale = 1e-5;
constexpr int64_t kMinTaps = 64;

// The cosine and sine of each multiple of 2 pi / count.
class Twiddles {
 public:
  explicit Twiddles(int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const double angle =
          2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(count);
      points_.emplace_back(std::cos(angle), 2 * i % count == 0 ? 0 : std::sin(angle));
    }
  }
  std::pair<double, double> operator[](int64_t i) const { return points_[i % std::ssize(points_)]; }

 private:
  std::vector<std::pair<double, double>> points_;
};

// window[n] * (a cos + b sin)(2 pi k n / taps).
struct Sinusoid {
  int64_t k;
  double a, b;
};

// Fits a sinusoid to `row` by least squares. Empty if a residual exceeds `tolerance`.
std::optional<Sinusoid> fit(std::span<const float> row, std::span<const float> window, int64_t k,
                            const Twiddles& twiddles, double tolerance) {
  double cc = 0;
  double ss = 0;
  double cs = 0;
  double rc = 0;
  double rs = 0;
  for (int64_t n = 0; n < std::ssize(row); ++n) {
    const double c = window[n] * twiddles[k * n].first;
    const double s = window[n] * twiddles[k * n].second;
    cc += c * c;
    ss += s * s;
    cs += c * s;
    rc += row[n] * c;
    rs += row[n] * s;
  }
  const double determinant = cc * ss - cs * cs;
  const Sinusoid found =
      ss == 0 ? Sinusoid{k, rc / cc, 0}
              : Sinusoid{k, (rc * ss - rs * cs) / determinant, (rs * cc - rc * cs) / determinant};
  for (int64_t n = 0; n < std::ssize(row); ++n) {
    const auto [c, s] = twiddles[k * n];
    if (!(std::abs(window[n] * (found.a * c + found.b * s) - row[n]) <= tolerance))
      return std::nullopt;
  }
  return found;
}

// The real and imaginary rows may come in two halves, interleaved, or one kind alone.
std::vector<Sinusoid> fit_rows(const Tensor& weight, const Twiddles& twiddles) {
  const int64_t outputs = weight.shape(0);
  const int64_t taps = weight.shape(3);
  const std::span<const float> all = weight.data<float>();
  const std::vector<float> scales = reduce_max(abs(weight), {{3}}).to_vector<float>();
  const double min_scale = kMinScale * std::ranges::max(scales);
  std::vector<Sinusoid> rows;
  for (int64_t r = 0; r < outputs; ++r) {
    const double tolerance = kTolerance * std::max<double>(scales[r], min_scale);
    std::optional<Sinusoid> found;
    for (const int64_t k : {r % (outputs / 2), r / 2, r}) {
      if (!found) found = fit(all.subspan(r * taps, taps), all.first(taps), k, twiddles, tolerance);
    }
    if (!found) return {};
    rows.push_back(*found);
  }
  return rows;
}

// The common divisor of `taps` and `stride` that needs the fewest multiplications, or 0 if no
// divisor halves their number.
int64_t choose_phases(int64_t outputs, int64_t taps, int64_t stride) {
  int64_t best = 0;
  int64_t least = outputs * taps / 2;
  for (int64_t phases = 2; phases < taps; ++phases) {
    const int64_t products = taps * (taps / phases + 2) + 2 * phases * (outputs + 2 * phases);
    if (taps % phases != 0 || stride % phases != 0 || products >= least) continue;
    best = phases;
    least = products;
  }
  return best;
}

}  // namespace

std::shared_ptr<const FourierConvolution> FourierConvolution::match(const Tensor& weight,
                                                                    const Tensor& bias,
                                                                    int64_t stride) {
  const int64_t outputs = weight.shape(0);
  const int64_t taps = weight.shape(3);
  if (weight.shape(1) != 1 || weight.shape(2) != 1 || taps < kMinTaps || outputs < 2)
    return nullptr;
  const int64_t phases = choose_phases(outputs, taps, stride);
  if (phases == 0) return nullptr;
  const Twiddles twiddles(taps);
  const Tensor dense = weight.contiguous();
  const std::vector<Sinusoid> sinusoids = fit_rows(dense, twiddles);
  if (sinusoids.empty()) return nullptr;

  const int64_t length = taps / phases;
  const int64_t classes = length / 2 + 1;
  std::vector<float> first;  // [phases, classes, 2, length]
  for (int64_t i = 0; i < phases * classes * 2 * length; ++i) {
    const int64_t n1 = i % length;
    const int64_t n2 = i / (classes * 2 * length);
    const auto [c, s] = twiddles[i / (2 * length) % classes * n1 * phases];
    first.push_back(
        static_cast<float>(dense.data<float>()[n1 * phases + n2] * (i / length % 2 == 0 ? c : s)));
  }

  const auto class_of = [&](int64_t k) { return std::min(k % length, length - k % length); };
  std::vector<int64_t> counts(classes);
  for (const Sinusoid& row : sinusoids) ++counts[class_of(row.k)];
  const int64_t height = std::ranges::max(counts);
  std::ranges::fill(counts, 0);
  std::vector<int64_t> rows;
  std::vector<float> second(classes * height * phases * 2);  // [classes, height, phases, 2]
  std::vector<float> biases(classes * height);
  const std::vector<float> given = (bias.defined() ? bias : zeros({outputs})).to_vector<float>();
  for (const auto [k, a, b] : sinusoids) {
    const int64_t row = class_of(k) * height + counts[class_of(k)]++;
    biases[row] = given[rows.size()];
    rows.push_back(row);
    for (int64_t n2 = 0; n2 < phases; ++n2) {
      const auto [c, s] = twiddles[k * n2];
      const double sign = k % length == class_of(k) ? 1 : -1;
      second[(row * phases + n2) * 2] = static_cast<float>(a * c + b * s);
      second[(row * phases + n2) * 2 + 1] = static_cast<float>(sign * (b * c - a * s));
    }
  }
  return std::make_shared<FourierConvolution>(FourierConvolution{
      phases, classes,
      cpu_backend().pack(ConvolutionLayer{
          Tensor::of<float>(first, {phases * classes * 2, 1, 1, length}), {}, phases}),
      cpu_backend().pack(
          ConvolutionLayer{Tensor::of<float>(second, {classes * height, 2 * phases, 1, 1}),
                           Tensor::of<float>(biases, {classes * height}), classes}),
      Tensor::of<int64_t>(rows, {outputs})});
}

bool FourierConvolution::suits(const Tensor& x, const Windows& windows) {
  const auto& [down, across] = windows;
  // The padding is written out, so there must be little.
  const bool has_little_padding = across.before >= 0 && across.before <= across.taps &&
                                  across.reach() - across.before - x.shape(3) <= across.taps;
  return has_little_padding && x.dtype() == DType::float32 && x.shape(1) == 1 && x.size() > 0 &&
         down.stride == 1 && down.before == 0 && down.outputs == x.shape(2) &&
         across.dilation == 1 && across.outputs > 0;
}

Tensor FourierConvolution::operator()(const Tensor& x, const Windows& windows) const {
  const WindowAxis& across = windows[1];
  const int64_t batch = x.shape(0);
  const int64_t lines = x.shape(2);
  const int64_t after = across.reach() - across.before - x.shape(3);
  const auto padding = [&](int64_t count) {
    return zeros({batch, 1, lines, std::max<int64_t>(count, 0)});
  };
  const Tensor padded =
      across.before > 0 || after > 0 ? concat({padding(across.before), x, padding(after)}, 3) : x;
  const Tensor by_phase = transpose(
      reshape(slice(padded, 3, 0, across.reach()), {batch, lines, across.reach() / phases, phases}),
      {0, 3, 1, 2});

  const WindowAxis within{
      .taps = across.taps / phases, .stride = across.stride / phases, .outputs = across.outputs};
  const Tensor partial = convolve(by_phase, first, {windows[0], within});
  const Tensor by_class = transpose(
      reshape(partial, {batch, phases, classes, 2, lines, across.outputs}), {0, 2, 1, 3, 4, 5});
  const Tensor sums = convolve(reshape(by_class, partial.shape()), second,
                               {windows[0], {.outputs = across.outputs}});
  return gather(sums, rows, 1);
}

}  // namespace nestrnn::internal::onnx
