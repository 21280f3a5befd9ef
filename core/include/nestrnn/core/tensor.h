#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "nestrnn/core/device.h"
#include "nestrnn/core/dtype.h"
#include "nestrnn/core/shape.h"

namespace nestrnn {

namespace internal {
struct TensorAccess;
}

namespace detail {

/// A traced tensor has no memory: it wraps another, for `value_and_grad` or `vectorized_map`.
enum class Ownership : uint8_t { library, traced, host, host_read_only };

/// What a Tensor points to. It is in this header only so that the accessors can be inlined.
struct TensorBody {
  std::atomic<int64_t> references{1};
  std::byte* data = nullptr;
  int64_t size = 0;
  Device device;
  DType dtype = DType::float32;
  Ownership ownership = Ownership::library;
  bool contiguous = true;
  size_t block_bytes = 0;
  TensorBody* base = nullptr;   // for a view, the body that holds the memory
  std::shared_ptr<void> owner;  // holds borrowed or device memory, or a traced tensor's tracer
  Shape shape;
  Strides strides;
};

void destroy(TensorBody* body) noexcept;
[[noreturn]] void fail_undefined();

namespace by_argument {
/// A base of Tensor, so that argument-dependent lookup finds the functions of this namespace.
struct Tag {};
}  // namespace by_argument

}  // namespace detail

/// Options of `Tensor::borrow`.
struct BorrowOptions {
  /// Held until the tensor and its views are gone, so that it can keep the memory alive.
  std::shared_ptr<void> owner{};
  Device device{};  ///< Where the memory is.
};

/// An n-dimensional array, as a cheap shared handle. No op changes a tensor, so threads may read
/// one freely. A default Tensor is undefined, and plays the part of Python's None.
class Tensor : detail::by_argument::Tag {
 public:
  /// An undefined tensor.
  Tensor() = default;

  /// Another handle to the same tensor; no elements are copied.
  Tensor(const Tensor& other) noexcept : body_(other.body_) {
    if (body_ != nullptr) body_->references.fetch_add(1, std::memory_order_relaxed);
  }

  /// Takes over the handle, and leaves `other` undefined.
  Tensor(Tensor&& other) noexcept : body_(std::exchange(other.body_, nullptr)) {}

  /// Makes this a handle to `other`; no elements are copied or overwritten.
  Tensor& operator=(Tensor other) noexcept {
    std::swap(body_, other.body_);
    return *this;
  }
  ~Tensor() {
    // No other thread can race with the last holder, so it skips the atomic write.
    if (body_ != nullptr && (body_->references.load(std::memory_order_acquire) == 1 ||
                             body_->references.fetch_sub(1, std::memory_order_acq_rel) == 1)) {
      detail::destroy(body_);
    }
  }

  /// Fresh memory with unspecified values, to fill through `mutable_data`.
  static Tensor empty(const Shape& shape, DType dtype = DType::float32, Device device = {});

  /// A copy of `values`, which are in row-major order: `Tensor::of({1.F, 2.F}, {2, 1})`.
  template <Element T>
  static Tensor of(std::span<const T> values, const Shape& shape) {
    return copy_of(values.data(), values.size(), dtype_of<T>(), shape);
  }

  /// A copy of a braced list of values. Throws unless their count matches `shape`.
  template <Element T>
  static Tensor of(std::initializer_list<T> values, const Shape& shape) {
    return copy_of(values.begin(), values.size(), dtype_of<T>(), shape);
  }

  /// A copy of a braced list, with one axis: `Tensor::of({3, 1, 4})`.
  template <Element T>
  static Tensor of(std::initializer_list<T> values) {
    return of(values, {static_cast<int64_t>(values.size())});
  }

  /// A tensor over the caller's row-major memory, with no copy; read-only if `T` is const. The
  /// memory must outlive the tensor and its views.
  template <class T>
    requires Element<std::remove_const_t<T>>
  static Tensor borrow(T* data, const Shape& shape, BorrowOptions options = {}) {
    return borrowed(data, dtype_of<std::remove_const_t<T>>(), shape, std::is_const_v<T>,
                    std::move(options));
  }

  /// False for a default or moved-from tensor, on which the accessors throw.
  bool defined() const { return body_ != nullptr; }

  /// The type of the elements.
  DType dtype() const { return body().dtype; }

  /// Where the elements are.
  Device device() const { return body().device; }

  /// The size of each axis.
  const Shape& shape() const { return body().shape; }

  /// The size of one axis. A negative axis counts from the end.
  int64_t shape(int axis) const { return body().shape[axis]; }

  /// The number of axes.
  int rank() const { return body().shape.rank(); }

  /// For each axis, the distance in elements from one index to the next.
  const Strides& strides() const { return body().strides; }

  /// The number of elements.
  int64_t size() const { return body().size; }

  /// Whether the elements lie in row-major order with no gaps.
  bool is_contiguous() const { return body().contiguous; }

  /// Whether both are handles to the very same tensor.
  bool is(const Tensor& other) const { return body_ == other.body_; }

  /// The same values on `device`. It copies only if the tensor is elsewhere.
  Tensor to(Device device) const;

  /// The same values in row-major order. It copies only if the tensor is not contiguous.
  Tensor contiguous() const;

  /// A row-major copy that shares nothing with this tensor.
  Tensor clone() const;

  /// The elements of a contiguous tensor on the CPU, with no copy.
  template <Element T>
  std::span<const T> data() const& {
    return {static_cast<const T*>(readable(dtype_of<T>())), static_cast<size_t>(size())};
  }

  /// Deleted, since a temporary's memory would be freed before it was read: use `to_vector`.
  template <Element T>
  void data() const&& = delete;

  /// Like `data`, but writable. The memory must be borrowed and not const, or have no other handle.
  template <Element T>
  std::span<T> mutable_data() & {
    return {static_cast<T*>(writable(dtype_of<T>())), static_cast<size_t>(size())};
  }

  /// The elements in row-major order, from any layout and device.
  template <Element T>
  std::vector<T> to_vector() const {
    const Tensor host = to(Device::cpu()).contiguous();
    const std::span<const T> values = host.data<T>();
    return {values.begin(), values.end()};
  }

  /// The value of a tensor with one element, from any device.
  template <Element T>
  T item() const {
    const Tensor host = single_on_host();
    return host.data<T>()[0];
  }

 private:
  friend struct internal::TensorAccess;

  const detail::TensorBody& body() const {
    if (body_ == nullptr) detail::fail_undefined();
    return *body_;
  }
  static Tensor copy_of(const void* values, size_t count, DType dtype, const Shape& shape);
  static Tensor borrowed(const void* data, DType dtype, const Shape& shape, bool read_only,
                         BorrowOptions options);
  const void* readable(DType dtype) const;
  void* writable(DType dtype);
  Tensor single_on_host() const;

  detail::TensorBody* body_ = nullptr;
};

/// "float32[2,2] [[1, 2], [3, 4]]". A large tensor shows only the ends of each long axis.
std::string to_string(const Tensor& tensor);

/// Writes `to_string(tensor)`.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace nestrnn
