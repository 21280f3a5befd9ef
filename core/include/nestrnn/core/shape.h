#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace nestrnn {

/// The most axes that a tensor can have.
inline constexpr int kMaxRank = 8;

/// The sizes of a tensor's axes, stored inline.
class Shape {
 public:
  /// The shape of a scalar, with no axes.
  Shape() = default;

  /// From a braced list: `Shape{4, 64}`. Throws if there are more than `kMaxRank` sizes.
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}

  /// A copy of `sizes`. Throws if there are more than `kMaxRank`.
  explicit Shape(std::span<const int64_t> sizes) {
    for (const int64_t size : sizes) push_back(size);
  }

  /// The number of axes.
  int rank() const { return rank_; }

  /// The size of `axis`. A negative axis counts from the end; one out of range throws.
  int64_t operator[](int axis) const { return sizes_[position(axis)]; }

  /// A writable reference to the size of `axis`.
  int64_t& operator[](int axis) { return sizes_[position(axis)]; }

  /// An iterator to the first size.
  const int64_t* begin() const { return sizes_.data(); }

  /// An iterator past the last size.
  const int64_t* end() const { return sizes_.data() + rank_; }

  /// A writable iterator to the first size.
  int64_t* begin() { return sizes_.data(); }

  /// A writable iterator past the last size.
  int64_t* end() { return sizes_.data() + rank_; }

  /// The product of the sizes. Throws if one is negative, or if they are too large to address.
  int64_t elements() const;

  /// Appends an axis. Throws if the rank is already `kMaxRank`.
  void push_back(int64_t size) {
    if (rank_ == kMaxRank) fail_rank();
    sizes_[static_cast<size_t>(rank_++)] = size;
  }

  /// A copy with a new axis of `size`, which is at `axis` in the result.
  Shape with_axis(int axis, int64_t size) const;

  /// A copy with `axis` removed.
  Shape without_axis(int axis) const;

  /// Whether the ranks and all the sizes are equal.
  bool operator==(const Shape& other) const {
    if (rank_ != other.rank_) return false;
    for (int i = 0; i < rank_; ++i) {
      if (begin()[i] != other.begin()[i]) return false;
    }
    return true;
  }

 private:
  size_t position(int axis) const {
    if (axis < -rank_ || axis >= rank_) fail_axis(axis);
    return static_cast<size_t>(axis < 0 ? axis + rank_ : axis);
  }
  [[noreturn]] void fail_axis(int axis) const;
  [[noreturn]] static void fail_rank();

  std::array<int64_t, kMaxRank> sizes_{};
  int rank_ = 0;
};

/// For each axis, the distance in elements from one index to the next.
using Strides = Shape;

/// A list of axes.
using Axes = Shape;

/// The sizes in brackets: "[4,64]".
std::string to_string(const Shape& shape);

}  // namespace nestrnn
