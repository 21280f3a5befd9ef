// Fourier transforms, their windows, and the mel filter bank.
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/internal/fourier.h"
#include "io/src/onnx/node.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

NodeFunction dft_node(Node& node) {
  const bool is_inverse = node.flag("inverse");
  const bool is_onesided = node.flag("onesided");
  const int64_t default_axis = node.opset() < 20 ? node.integer("axis", 1) : -2;
  return [=](Call& in) {
    const int axis =
        checked_axis(in[2].defined() ? only_integer(in[2]) : default_axis, in[0].rank());
    const int64_t size = in[0].shape(axis);
    const int64_t default_length = is_inverse && is_onesided ? 2 * (size - 1) : size;
    const int64_t length = in[1].defined() ? only_integer(in[1]) : default_length;
    return dft(in[0], {axis, length, is_inverse, is_onesided});
  };
}

// From [batch, samples, parts] to [batch, frames, length, parts]. Frames are gathered in the
// largest blocks that they share.
Tensor frames_of(const Tensor& x, int64_t length, int64_t step) {
  const int64_t frames = (x.shape(1) - length) / step + 1;
  if (frames == 1) return expand_dims(slice(x, 1, 0, length), 1);
  const int64_t block = std::gcd(length, step);
  const int64_t blocks = ((frames - 1) * step + length) / block;
  const Tensor indices = expand_dims(arange(frames, DType::int64) * (step / block), 1) +
                         arange(length / block, DType::int64);
  const Tensor used =
      reshape(slice(x, 1, 0, blocks * block), {x.shape(0), blocks, block * x.shape(2)});
  return reshape(gather(used, indices.to(x.device()), 1), {x.shape(0), frames, length, x.shape(2)});
}

NodeFunction stft(Node& node) {
  return [is_onesided = node.flag("onesided", true)](Call& in) {
    // PyTorch leaves out the last axis of a real signal.
    const Tensor x = in[0].rank() == 2 ? expand_dims(in[0], 2) : in[0];
    require(x.rank() == 3, "expected a signal [batch, samples, 1 or 2], got {}", x);
    const Tensor& window = in[2];
    require(!window.defined() || window.rank() == 1, "expected a window with one axis, got {}",
            window);
    const int64_t default_length = window.defined() ? window.size() : x.shape(1);
    const int64_t length = in[3].defined() ? only_integer(in[3]) : default_length;
    require(!window.defined() || length == default_length,
            "the window has {} samples, but frame_length is {}", default_length, length);
    const int64_t step = only_integer(in[1]);
    require(length > 0 && step > 0,
            "expected a positive frame_length and frame_step, got {} and {}", length, step);
    require(length <= x.shape(1), "a frame of {} samples is longer than the signal {}", length,
            in[0]);
    const Tensor frames = frames_of(x, length, step);
    return dft(window.defined() ? frames * expand_dims(window, 1) : frames,
               {2, length, false, is_onesided});
  };
}

DType output_dtype(Node& node) {
  return with_context("not supported",
                      [&] { return dtype_from(node.integer("output_datatype", 1)); });
}

// Sample n is a - b cos(t) + c cos(2t), where t is 2 pi n over the period.
NodeFunction cosine_window(Node& node, double a, double b, double c) {
  return [=, is_periodic = node.flag("periodic", true), dtype = output_dtype(node),
          device = node.device()](Call& in) {
    const int64_t size = only_integer(in[0]);
    require(size >= 0, "expected a size that is not negative, got {}", size);
    const auto period = static_cast<double>(is_periodic ? size : size - 1);
    Tensor window = Tensor::empty({size}, DType::float64);
    for (double n = 0; double& sample : window.mutable_data<double>()) {
      // A lone sample of a symmetric window is its middle.
      const double angle = std::numbers::pi * (period > 0 ? 2 * n++ / period : 1);
      sample = a - b * std::cos(angle) + c * std::cos(2 * angle);
    }
    return cast(window, dtype).to(device);
  };
}

NodeFunction hann_window(Node& node) { return cosine_window(node, 0.5, 0.5, 0); }
NodeFunction blackman_window(Node& node) { return cosine_window(node, 0.42, 0.5, 0.08); }

NodeFunction hamming_window(Node& node) {
  if (node.opset() < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(node, node.real("alpha", 0.54F), node.real("beta", 0.46F), 0);
}

double only_number(const Tensor& x) {
  require(x.size() == 1, "expected one number, got {}", x);
  return cast(x.to(Device()), DType::float64).item<double>();
}

// Triangles [length / 2 + 1, bands], whose corners are rounded down to whole bins. As in ONNX's
// reference, the last corner is one step short of `high`.
Tensor mel_triangles(int64_t bands, int64_t length, double rate, double low, double high) {
  const int64_t bins = length / 2 + 1;
  Tensor matrix = zeros({bins, bands}, DType::float64);
  const double first = std::log1p(low / 700);
  const double step = (std::log1p(high / 700) - first) / (static_cast<double>(bands) + 2);
  const auto corner = [&](int64_t i) {
    const double hertz = i == 0 ? low : 700 * std::expm1(first + static_cast<double>(i) * step);
    return std::floor((static_cast<double>(length) + 1) * hertz / rate);
  };
  const std::span<double> weights = matrix.mutable_data<double>();
  for (int64_t band = 0; band < bands; ++band) {
    const double left = corner(band);
    const double peak = corner(band + 1);
    const double right = corner(band + 2);
    require(std::max(peak + 1, right) <= static_cast<double>(bins),
            "the bands up to {} Hz reach past half the sample rate of {} Hz", high, rate);
    for (auto bin = static_cast<int64_t>(left); bin < static_cast<int64_t>(right); ++bin) {
      const auto at = static_cast<double>(bin);
      weights[bin * bands + band] =
          at < peak ? (at - left) / (peak - left) : (right - at) / (right - peak);
    }
    weights[static_cast<int64_t>(peak) * bands + band] = 1;
  }
  return matrix;
}

NodeFunction mel_weight_matrix(Node& node) {
  return [dtype = output_dtype(node), device = node.device()](Call& in) {
    const int64_t bands = only_integer(in[0]);
    const int64_t length = only_integer(in[1]);
    const int64_t rate = only_integer(in[2]);
    require(bands >= 0 && length > 0 && rate > 0,
            "expected a positive num_mel_bins, dft_length and sample_rate, got {}, {} and {}",
            bands, length, rate);
    const double low = only_number(in[3]);
    const double high = only_number(in[4]);
    require(low >= 0 && low <= high && std::isfinite(high),
            "expected edges from 0 Hz up, and the lower first, got {} and {}", low, high);
    return cast(mel_triangles(bands, length, static_cast<double>(rate), low, high), dtype)
        .to(device);
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {.name = "BlackmanWindow", .make = blackman_window, .data_inputs = 0},
    {.name = "DFT", .make = dft_node, .optional_inputs = 2, .data_inputs = 1},
    {.name = "HammingWindow", .make = hamming_window, .data_inputs = 0},
    {.name = "HannWindow", .make = hann_window, .data_inputs = 0},
    {.name = "MelWeightMatrix", .make = mel_weight_matrix, .inputs = 5, .data_inputs = 0},
    {.name = "STFT", .make = stft, .inputs = 2, .optional_inputs = 2},
});

}  // namespace

std::span<const Operator> signal_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
