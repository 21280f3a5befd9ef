#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <ranges>
#include <utility>

#include "nestrnn/core/blocks.h"

namespace nestrnn::detail {

/// A vector that stores a few elements inline, and moves to a cached block when it outgrows that.
/// Unlike std::vector, it stores real bools. It is not part of the supported API.
template <class T, size_t kInline = std::max<size_t>(1, 64 / sizeof(T[1]))>
class SmallVector {
  static constexpr size_t kBytes = sizeof(T[1]);
  static_assert(alignof(T) <= kBlockAlignment);

 public:
  SmallVector() = default;
  explicit SmallVector(size_t count) : SmallVector() {
    reserve(count);
    while (size_ < count) emplace_back();
  }
  SmallVector(const SmallVector& other) : SmallVector() { append(other); }
  SmallVector(SmallVector&& other) noexcept { move_from(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) *this = SmallVector(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      move_from(other);
    }
    return *this;
  }
  ~SmallVector() { release(); }

  size_t size() const { return size_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }

  void reserve(size_t capacity) {
    if (capacity <= capacity_) return;
    T* grown = static_cast<T*>(allocate_block(capacity * kBytes));
    std::uninitialized_move_n(data_, size_, grown);
    const size_t size = size_;
    release();
    data_ = grown;
    size_ = size;
    capacity_ = capacity;
  }

  /// The arguments must not refer to elements of this vector.
  template <class... Args>
  void emplace_back(Args&&... args) {
    if (size_ == capacity_) reserve(2 * capacity_);
    std::construct_at(data_ + size_, std::forward<Args>(args)...);
    ++size_;
  }

  /// Moves the elements if `range` is an rvalue that owns them, and otherwise copies them.
  template <class Range>
  void append(Range&& range) {
    if constexpr (std::ranges::sized_range<Range>) {
      const size_t needed = size_ + std::ranges::size(range);
      if (needed > capacity_) reserve(std::max(needed, 2 * size_));
    }
    for (auto&& element : range) {
      if constexpr (std::ranges::borrowed_range<Range> ||
                    std::ranges::view<std::remove_cvref_t<Range>>) {
        emplace_back(element);
      } else {
        emplace_back(std::move(element));
      }
    }
  }

 private:
  T* inline_data() { return reinterpret_cast<T*>(inline_); }

  void release() {
    std::destroy_n(data_, size_);
    if (capacity_ > kInline) free_block(static_cast<void*>(data_), capacity_ * kBytes);
    data_ = inline_data();
    size_ = 0;
    capacity_ = kInline;
  }

  // This vector must be empty and use its inline storage.
  void move_from(SmallVector& other) {
    if (other.capacity_ > kInline) {
      data_ = std::exchange(other.data_, other.inline_data());
      capacity_ = std::exchange(other.capacity_, kInline);
    } else {
      std::uninitialized_move_n(other.data_, other.size_, data_);
      std::destroy_n(other.data_, other.size_);
    }
    size_ = std::exchange(other.size_, 0);
  }

  alignas(T) std::byte inline_[kInline * kBytes];
  T* data_ = inline_data();
  size_t size_ = 0;
  size_t capacity_ = kInline;
};

}  // namespace nestrnn::detail
