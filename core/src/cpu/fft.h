// Forward complex FFTs of a few lines side by side, on Eigen's port of KISS FFT. It is built for
// the baseline instruction set, as all of Eigen is, and so rounds alike on every CPU.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <numbers>
#include <vector>

#include <unsupported/Eigen/FFT>

namespace nestrnn::internal {

/// One number from each of kCount lines. Eigen's FFT treats the whole vector as a scalar.
template <class T, int kCount>
struct Lines {
  using Element = T;
  static constexpr int kSize = kCount;
  // NOLINTNEXTLINE(modernize-use-using): g++ drops the attribute from an alias
  typedef T Vector __attribute__((vector_size(kCount * sizeof(T))));

  Lines() = default;
  Lines(double all) : values(static_cast<T>(all) - Vector{}) {}
  explicit Lines(Vector each) : values(each) {}

  friend Lines operator+(Lines a, Lines b) { return Lines(a.values + b.values); }
  friend Lines operator-(Lines a, Lines b) { return Lines(a.values - b.values); }
  friend Lines operator*(Lines a, Lines b) { return Lines(a.values * b.values); }
  friend Lines operator-(Lines a) { return Lines(-a.values); }

  Vector values;
};

}  // namespace nestrnn::internal

// The standard defines std::complex only for built-in floats, but Eigen's FFT accepts no other
// complex type.
// NOLINTBEGIN(bugprone-std-namespace-modification)
template <class T, int kCount>
class std::complex<nestrnn::internal::Lines<T, kCount>> {
 public:
  using value_type = nestrnn::internal::Lines<T, kCount>;

  complex() = default;
  complex(value_type real, value_type imag) : re(real), im(imag) {}

  value_type real() const { return re; }
  value_type imag() const { return im; }
  complex conjugate() const { return {re, -im}; }

  friend complex operator+(const complex& a, const complex& b) {
    return {a.re + b.re, a.im + b.im};
  }
  friend complex operator-(const complex& a, const complex& b) {
    return {a.re - b.re, a.im - b.im};
  }
  friend complex operator*(const complex& a, const complex& b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  complex& operator+=(const complex& other) { return *this = *this + other; }
  complex& operator*=(value_type factor) { return *this = {re * factor, im * factor}; }

  value_type re;
  value_type im;
};
// NOLINTEND(bugprone-std-namespace-modification)

namespace nestrnn::internal {

/// Whether the only prime factors of `length` are 2, 3 and 5, for which Eigen has butterflies.
inline bool is_smooth(int64_t length) {
  for (const int64_t factor : {2, 3, 5}) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

/// An FFT of any length, in time n log n. A length that is not smooth becomes a convolution with a
/// chirp, by Bluestein's method. Immutable.
template <class Scalar>
class Fft {
 public:
  using Complex = std::complex<Scalar>;

  explicit Fft(int64_t length) : length_(length), size_(length) {
    if (!is_smooth(length)) size_ = 2 * length - 1;
    while (!is_smooth(size_)) ++size_;
    plan_.make_twiddles(static_cast<int>(size_), false);
    plan_.factorize(static_cast<int>(size_));
    // Each butterfly of the last stage costs a call, so the largest radix goes there.
    std::ranges::sort(plan_.m_stageRadix);
    for (int i = 0, rest = static_cast<int>(size_); const int radix : plan_.m_stageRadix)
      plan_.m_stageRemainder[i++] = rest /= radix;
    if (size_ > length) make_chirp();
  }

  /// The number of elements in each of the two arrays that `run` takes.
  int64_t size() const { return size_; }

  double operations() const {
    const auto size = static_cast<double>(size_);
    return (size_ > length_ ? 10 : 5) * size * std::log2(size);
  }

  /// Transforms the first `length` elements of `x` into `out`, and may overwrite `x`.
  void run(Complex* x, Complex* out) const {
    if (size_ == length_) return transform(x, out);
    for (int64_t i = 0; i < length_; ++i) x[i] = x[i] * chirp_[i];
    std::fill(x + length_, x + size_, Complex(0, 0));
    transform(x, out);
    // The inverse transform is the forward one between two conjugations.
    for (int64_t i = 0; i < size_; ++i) x[i] = (out[i] * filter_[i]).conjugate();
    transform(x, out);
    for (int64_t i = 0; i < length_; ++i) out[i] = out[i].conjugate() * chirp_[i];
  }

 private:
  void transform(const Complex* x, Complex* out) const {
    if (size_ == 1) {
      *out = *x;
    } else {
      plan_.work(0, out, x, 1, 1);
    }
  }

  void make_chirp() {
    chirp_.reserve(length_);
    std::vector<Complex> taps(size_, Complex(0, 0));
    const auto size = static_cast<double>(size_);
    for (int64_t i = 0; i < length_; ++i) {
      const double angle = std::numbers::pi * static_cast<double>(i * i % (2 * length_)) /
                           static_cast<double>(length_);
      const double cosine = std::cos(angle);
      const double sine = std::sin(angle);
      chirp_.emplace_back(cosine, -sine);
      taps[i] = taps[(size_ - i) % size_] = {cosine / size, sine / size};
    }
    filter_.resize(size_);
    transform(taps.data(), filter_.data());
  }

  int64_t length_;
  int64_t size_;
  // Eigen::FFT wraps this in a cache that threads can't share. At a smooth length `work` writes
  // nothing to it, though it is not const.
  mutable Eigen::internal::kiss_cpx_fft<Scalar> plan_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

}  // namespace nestrnn::internal
