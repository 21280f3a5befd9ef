#include <array>
#include <cstring>

#include "core/internal/backend.h"
#include "core/internal/dispatch.h"
#include "core/internal/fourier.h"
#include "core/src/cpu/fft.h"

namespace nestrnn::internal {
namespace {

// Longer transforms take a line at a time, since their tables and scratch grow with the lines.
constexpr int64_t kLongestSideBySide = 1 << 14;

// A tile as [outer, size, inner, parts, lanes]. A line runs along `size`.
struct Layout {
  Layout(const Shape& shape, int axis, int64_t tile_lanes)
      : size(shape[axis]),
        parts(shape[-1]),
        lanes(tile_lanes),
        step(split_at(shape, axis).inner * lanes),
        lines(shape.elements() / (size * parts) * lanes) {}

  int64_t start_of(int64_t line) const {
    const int64_t across = step / parts;
    return line / across * size * step + line % across / lanes * parts * lanes + line % lanes;
  }

  int64_t size, parts, lanes, step, lines;
};

template <class Scalar>
class LineKernel final : public DftKernel {
  using T = typename Scalar::Element;
  using Complex = std::complex<Scalar>;
  static constexpr int kLines = Scalar::kSize;
  using Starts = std::array<int64_t, kLines>;

 public:
  LineKernel(const Shape& x, const primitive::Dft& op, int64_t lanes)
      : op_(op), from_(x, op.axis, lanes), to_(dft_shape(x, op), op.axis, lanes), fft_(op.length) {}

  int64_t scratch_bytes() const override { return 2 * fft_.size() * int64_t{sizeof(Complex)}; }

  double cycles() const override {
    return static_cast<double>(ceil_div(from_.lines, kLines)) *
           (100 + fft_.operations() / 3 + 6 * static_cast<double>(op_.length));
  }

  void run(const std::byte* x, std::byte* out, std::byte* scratch) const override {
    auto* const signal = reinterpret_cast<Complex*>(scratch);
    Complex* const spectrum = signal + fft_.size();
    for (int64_t line = 0; line < from_.lines; line += kLines) {
      read(reinterpret_cast<const T*>(x), starts_of(from_, line), signal);
      fft_.run(signal, spectrum);
      if (from_.parts == 1) clear_real_bins(spectrum);
      write(spectrum, starts_of(to_, line), reinterpret_cast<T*>(out));
    }
  }

 private:
  // Spare places repeat the last line.
  static Starts starts_of(const Layout& layout, int64_t first) {
    Starts starts;
    for (int i = 0; i < kLines; ++i)
      starts[i] = layout.start_of(std::min(first + i, layout.lines - 1));
    return starts;
  }

  Scalar load(const T* x, const Starts& starts) const {
    Scalar value;
    if (from_.lanes % kLines == 0) {
      std::memcpy(&value.values, x + starts[0], sizeof(value));
    } else {
      for (int i = 0; i < kLines; ++i) value.values[i] = x[starts[i]];
    }
    return value;
  }

  void store(Scalar value, const Starts& starts, T* out) const {
    if (to_.lanes % kLines == 0) {
      std::memcpy(out + starts[0], &value.values, sizeof(value));
    } else {
      for (int i = 0; i < kLines; ++i) out[starts[i]] = value.values[i];
    }
  }

  // The spectrum of a real signal is real at frequency 0 and at half the sample rate.
  void clear_real_bins(Complex* spectrum) const {
    spectrum[0].im = 0;
    if (op_.length % 2 == 0) spectrum[op_.length / 2].im = 0;
  }

  // The inverse transform is the forward one between two conjugations.
  void read(const T* x, const Starts& starts, Complex* signal) const {
    const int64_t length = op_.length;
    const bool is_half = op_.is_inverse && op_.is_onesided;
    const int64_t count = std::min(from_.size, is_half ? length / 2 + 1 : length);
    for (int64_t i = 0; i < count; ++i, x += from_.step) {
      const Scalar imaginary = from_.parts == 2 ? load(x + from_.lanes, starts) : 0;
      signal[i] = {load(x, starts), op_.is_inverse ? -imaginary : imaginary};
    }
    std::fill(signal + count, signal + length, Complex(0, 0));
    if (!is_half) return;
    clear_real_bins(signal);
    for (int64_t i = 1; 2 * i < length; ++i) signal[length - i] = signal[i].conjugate();
  }

  void write(const Complex* spectrum, const Starts& starts, T* out) const {
    const Scalar scale = op_.is_inverse ? 1 / static_cast<double>(op_.length) : 1;
    const Scalar imaginary_scale = op_.is_inverse ? -scale : scale;
    for (int64_t i = 0; i < to_.size; ++i, out += to_.step) {
      store(spectrum[i].re * scale, starts, out);
      if (to_.parts == 2) store(spectrum[i].im * imaginary_scale, starts, out + to_.lanes);
    }
  }

  primitive::Dft op_;
  Layout from_;
  Layout to_;
  Fft<Scalar> fft_;
};

}  // namespace

std::shared_ptr<const DftKernel> DftKernel::make(DType dtype, const Shape& x,
                                                 const primitive::Dft& options, int64_t lanes) {
  return visit_float(dtype, [&]<class T>(T) -> std::shared_ptr<const DftKernel> {
    if (options.length > kLongestSideBySide)
      return std::make_shared<LineKernel<Lines<T, 1>>>(x, options, lanes);
    return std::make_shared<LineKernel<Lines<T, 16 / sizeof(T)>>>(x, options, lanes);
  });
}

}  // namespace nestrnn::internal
