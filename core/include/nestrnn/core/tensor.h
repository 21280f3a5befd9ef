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

/// What a Tensor points to. It is here only so that the accessors inline.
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
  std::shared_ptr<void> owner;  // of borrowed or device memory, or of what is wrapped
  Shape shape;
  Strides strides;
};

void destroy(TensorBody* body) noexcept;
[[noreturn]] void fail_undefined();

namespace by_argument {
/// A base of Tensor, so that a call with one finds the functions of this namespace.
struct Tag {};
}  // namespace by_argument

}  // namespace detail

struct BorrowOptions {
  /// Held until the tensor and its views are gone, so that it can keep the memory alive.
  std::shared_ptr<void> owner{};
  Device device{};
};

/// An n-dimensional array, as a cheap shared handle. No op changes a tensor, so threads may read
/// one freely. A default Tensor is undefined, and plays the part of Python's None.
class Tensor : detail::by_argument::Tag {
 public:
  Tensor() = default;
  Tensor(const Tensor& other) noexcept : body_(other.body_) {
    if (body_ != nullptr) body_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Tensor(Tensor&& other) noexcept : body_(std::exchange(other.body_, nullptr)) {}
  Tensor& operator=(Tensor other) noexcept {
    std::swap(body_, other.body_);
    return *this;
  }
  ~Tensor() {
    // The last holder races with nobody, and so skips the atomic write.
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
  template <Element T>
  static Tensor of(std::initializer_list<T> values, const Shape& shape) {
    return copy_of(values.begin(), values.size(), dtype_of<T>(), shape);
  }

  /// The same, with one axis: `Tensor::of({3, 1, 4})`.
  template <Element T>
  static Tensor of(std::initializer_list<T> values) {
    return of(values, {static_cast<int64_t>(values.size())});
  }

  /// The host's own row-major memory, with no copy; read-only if `T` is const. The memory must
  /// outlive the tensor and its views.
  template <class T>
    requires Element<std::remove_const_t<T>>
  static Tensor borrow(T* data, const Shape& shape, BorrowOptions options = {}) {
    return borrowed(data, dtype_of<std::remove_const_t<T>>(), shape, std::is_const_v<T>,
                    std::move(options));
  }

  bool defined() const { return body_ != nullptr; }
  DType dtype() const { return body().dtype; }
  Device device() const { return body().device; }
  const Shape& shape() const { return body().shape; }
  int64_t shape(int axis) const { return body().shape[axis]; }
  int rank() const { return body().shape.rank(); }
  const Strides& strides() const { return body().strides; }

  /// The number of elements.
  int64_t size() const { return body().size; }

  /// Whether the elements lie in row-major order with no gaps.
  bool is_contiguous() const { return body().contiguous; }

  /// Whether both are handles to the very same tensor.
  bool is(const Tensor& other) const { return body_ == other.body_; }

  /// The same values on `device`, or in row-major order; each copies only if it has to.
  Tensor to(Device device) const;
  Tensor contiguous() const;

  /// A row-major copy that shares nothing with this tensor.
  Tensor clone() const;

  /// The elements of a contiguous tensor on the CPU, with no copy.
  template <Element T>
  std::span<const T> data() const& {
    return {static_cast<const T*>(readable(dtype_of<T>())), static_cast<size_t>(size())};
  }

  /// A temporary's memory would be gone before it was read: use `to_vector`.
  template <Element T>
  void data() const&& = delete;

  /// The same, to write. The memory must be borrowed and not const, or have no other handle.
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

  /// The only element, from any device.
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

/// "float32[2,2] [[1, 2], [3, 4]]". Long axes are cut to their ends.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace nestrnn
