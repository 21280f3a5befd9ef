#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace nestrnn {

inline constexpr int kMaxRank = 8;

/// The sizes of a tensor's axes, stored inline.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const int64_t> sizes) {
    for (const int64_t size : sizes) push_back(size);
  }

  int rank() const { return rank_; }

  /// A negative axis counts from the end.
  int64_t operator[](int axis) const { return sizes_[position(axis)]; }
  int64_t& operator[](int axis) { return sizes_[position(axis)]; }

  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }
  int64_t* begin() { return sizes_.data(); }
  int64_t* end() { return sizes_.data() + rank_; }

  /// The product of the sizes. Throws if one is negative, or if they are too large to address.
  int64_t elements() const;

  void push_back(int64_t size) {
    if (rank_ == kMaxRank) fail_rank();
    sizes_[static_cast<size_t>(rank_++)] = size;
  }

  /// A copy with one axis more, or one fewer.
  Shape with_axis(int axis, int64_t size) const;
  Shape without_axis(int axis) const;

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

/// For each axis, the elements from one index to the next.
using Strides = Shape;

/// A list of axes.
using Axes = Shape;

/// "[4,64]".
std::string to_string(const Shape& shape);

}  // namespace nestrnn
