#include <array>
#include <cstring>
#include <span>

#include "core/internal/backend.h"
#include "core/internal/dispatch.h"
#include "core/internal/fourier.h"
#include "core/src/cpu/fft.h"

namespace nestrnn::internal {
namespace {

// Longer transforms take a line at a time, since their tables and scratch grow with the lines.
constexpr int64_t kMaxVectorizedLength = 1 << 14;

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

// The offsets of the lines that are transformed together. Unused lanes repeat the last line.
template <class Scalar>
struct Group {
  using T = typename Scalar::Element;
  static constexpr int kLines = Scalar::kSize;

  Group(const Layout& layout, int64_t first)
      : step(layout.step),
        to_imaginary(layout.lanes),
        is_complex(layout.parts == 2),
        is_adjacent(layout.lanes % kLines == 0),
        is_single(first + 1 == layout.lines) {
    for (int i = 0; i < kLines; ++i)
      starts[i] = layout.start_of(std::min(first + i, layout.lines - 1));
  }

  Scalar load(const T* x) const {
    if (is_single) return Scalar(x[starts[0]] - typename Scalar::Vector{});
    Scalar value;
    if (is_adjacent) {
      std::memcpy(&value.values, x + starts[0], sizeof(value));
    } else {
      for (int i = 0; i < kLines; ++i) value.values[i] = x[starts[i]];
    }
    return value;
  }

  void store(Scalar value, T* out) const {
    if (is_single) {
      out[starts[0]] = value.values[0];
    } else if (is_adjacent) {
      std::memcpy(out + starts[0], &value.values, sizeof(value));
    } else {
      for (int i = 0; i < kLines; ++i) out[starts[i]] = value.values[i];
    }
  }

  int64_t step, to_imaginary;
  bool is_complex, is_adjacent, is_single;
  std::array<int64_t, kLines> starts{};
};

template <class Scalar>
class LineKernel final : public DftKernel {
  using T = typename Scalar::Element;
  using Complex = std::complex<Scalar>;
  static constexpr int kLines = Scalar::kSize;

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
      read(reinterpret_cast<const T*>(x), line, signal);
      fft_.run(signal, spectrum);
      if (from_.parts == 1) clear_real_bins(spectrum);
      write(spectrum, line, reinterpret_cast<T*>(out));
    }
  }

 private:
  // The spectrum of a real signal is real at frequency 0 and at half the sample rate.
  void clear_real_bins(Complex* spectrum) const {
    spectrum[0].im = 0;
    if (op_.length % 2 == 0) spectrum[op_.length / 2].im = 0;
  }

  // The inverse transform is the forward one between two conjugations.
  void read(const T* x, int64_t line, Complex* signal) const {
    const int64_t length = op_.length;
    const bool is_half = op_.is_inverse && op_.is_onesided;
    const int64_t count = std::min(from_.size, is_half ? length / 2 + 1 : length);
    const Group<Scalar> group(from_, line);
    const Scalar sign = op_.is_inverse ? -1 : 1;
    for (int64_t i = 0; i < count; ++i, x += group.step)
      signal[i] = {group.load(x), group.is_complex ? group.load(x + group.to_imaginary) * sign : 0};
    std::fill(signal + count, signal + length, Complex(0, 0));
    if (!is_half) return;
    clear_real_bins(signal);
    for (int64_t i = 1; 2 * i < length; ++i) signal[length - i] = signal[i].conjugate();
  }

  void write(const Complex* spectrum, int64_t line, T* out) const {
    const Scalar scale = op_.is_inverse ? 1 / static_cast<double>(op_.length) : 1;
    const Scalar imaginary_scale = op_.is_inverse ? -scale : scale;
    const Group<Scalar> group(to_, line);
    for (const Complex& bin : std::span(spectrum, to_.size)) {
      group.store(bin.re * scale, out);
      if (group.is_complex) group.store(bin.im * imaginary_scale, out + group.to_imaginary);
      out += group.step;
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
    if (options.length > kMaxVectorizedLength)
      return std::make_shared<LineKernel<Lines<T, 1>>>(x, options, lanes);
    return std::make_shared<LineKernel<Lines<T, 16 / sizeof(T)>>>(x, options, lanes);
  });
}

}  // namespace nestrnn::internal
